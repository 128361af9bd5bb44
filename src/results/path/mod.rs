//! Picks values out of JSON by a path, such as `a.b[0]` or `$.items[?(@.size > 9)].name`.
//!
//! Values stay as they were written, so a long number comes out whole.

mod syntax;

use std::cmp::Ordering;

use bytestring::ByteString;
use serde_json::{Deserializer, Value, value::RawValue};

use self::syntax::{Comparison, Step, outside_quotes, parse};
use crate::json::Raw;
use crate::wording::{count, excerpt};

const MOST_STEPS: usize = 32;
/// How many times its own size one step may read of a result. `..` reads it once for each level.
const MOST_PASSES: usize = 32;
const KEYS_SHOWN: usize = 50;
const SYNTAX: &str = "The path cannot be read. Write it like a.b[0], items[-1], items[2:5], \
    items[*].name, [\"odd key\"], ..name or items[?(@.size > 9)].";

/// One string as its text; anything else as compact JSON, in a list if the path can match several.
pub fn pick(text: &str, path: &str) -> Result<String, String> {
    let steps = parse(path.trim()).filter(|steps| steps.len() <= MOST_STEPS).ok_or(SYNTAX)?;
    let root = json_in(text).ok_or("The result is not JSON. Use `search` or `offset`.")?;
    let found = follow(root, &steps)?;
    let is_single = steps.iter().all(|step| matches!(step, Step::Key(_) | Step::Index(_)));
    Ok(match &found[..] {
        [only] if is_single => only.text().map_or_else(|| compact(only.as_str()), |it| it.decode()),
        all => compact(&list(all.iter().map(Raw::as_str))),
    })
}

/// Several values in a row count as a list, and words before and after them are passed over.
fn json_in(text: &str) -> Option<Raw> {
    let from = |start: usize| {
        let mut stream = Deserializer::from_str(&text[start..]).into_iter::<&RawValue>();
        let values: Vec<_> = stream.by_ref().map_while(Result::ok).map(RawValue::get).collect();
        let json = match values[..] {
            // Anything shorter is a remark in brackets, or a part of what does not parse.
            _ if stream.byte_offset() < text.len() / 2 => return None,
            [] => return None,
            [only] => ByteString::from(only),
            _ => list(values.into_iter()).into(),
        };
        Raw::checked(&json).ok()
    };
    text.match_indices(['{', '[']).take(8).find_map(|(start, _)| from(start))
}

fn list<'a>(items: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

fn follow(root: Raw, steps: &[Step]) -> Result<Vec<Raw>, String> {
    let most_bytes = root.as_str().len() * MOST_PASSES;
    let mut values = vec![root];
    for step in steps {
        let (mut found, mut bytes) = (Vec::new(), 0);
        let mut pending: Vec<_> = values.iter().rev().cloned().collect();
        while let Some(value) = pending.pop() {
            bytes += value.as_str().len();
            if bytes > most_bytes {
                return Err("The path matches too much. Name its steps instead of `..`.".into());
            }
            if matches!(step, Step::Within) {
                let nested = children(&value).into_iter().rev();
                pending.extend(nested.filter(|child| child.as_str().starts_with(['{', '['])));
            }
            found.extend(step.take(&value));
        }
        if found.is_empty() {
            return Err(format!("Nothing matches {}. {}", step.name(), describe(&values[0])));
        }
        values = found;
    }
    Ok(values)
}

impl Step {
    fn take(&self, value: &Raw) -> Vec<Raw> {
        let items = || value.list().unwrap_or_default();
        let place = |at: i64, length: usize| if at < 0 { at + length as i64 } else { at };
        match self {
            Self::Key(key) => match (value.object(), key.parse()) {
                (Some(members), _) => {
                    let named = members.iter().filter(|(name, _)| name == key);
                    named.last().map(|(_, value)| value.clone()).into_iter().collect()
                }
                (None, Ok(at)) => Self::Index(at).take(value),
                _ if key == "length" => value.list().iter().map(|it| Raw::of(&it.len())).collect(),
                _ => Vec::new(),
            },
            Self::Index(at) => {
                let items = items();
                let at = usize::try_from(place(*at, items.len())).ok();
                at.and_then(|at| items.get(at).cloned()).into_iter().collect()
            }
            Self::Slice(from, to) => {
                let items = items();
                let [from, to] = [from.unwrap_or(0), to.unwrap_or(i64::MAX)]
                    .map(|at| usize::try_from(place(at, items.len())).unwrap_or(0));
                items.into_iter().take(to).skip(from).collect()
            }
            Self::Every => children(value),
            Self::Within => vec![value.clone()],
            Self::Filter(steps, test) => {
                let passes = |found: &Raw| {
                    test.as_ref().is_none_or(|Comparison { passing, with }| {
                        passing.contains(&compare(&found.parse().unwrap_or_default(), with))
                    })
                };
                let mut children = children(value);
                children
                    .retain(|it| follow(it.clone(), steps).is_ok_and(|it| it.iter().any(passes)));
                children
            }
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Key(key) => format!("`{}`", excerpt(key, 100)),
            Self::Index(at) => format!("[{at}]"),
            Self::Slice(..) => "the slice".into(),
            Self::Every | Self::Within => "`*`".into(),
            Self::Filter(..) => "the filter".into(),
        }
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64().partial_cmp(&b.as_f64()),
        },
        _ => (a == b).then_some(Ordering::Equal),
    }
}

fn children(value: &Raw) -> Vec<Raw> {
    let members = || Some(value.object()?.iter().map(|(_, value)| value.clone()).collect());
    value.list().or_else(members).unwrap_or_default()
}

/// What there is to choose from instead.
fn describe(value: &Raw) -> String {
    let keys = |value: &Raw| {
        let members = value.object()?;
        let keys: Vec<_> = members.iter().map(|(key, _)| excerpt(key, 60)).collect();
        let more = if keys.len() > KEYS_SHOWN { ", …" } else { "" };
        Some(keys[..keys.len().min(KEYS_SHOWN)].join(", ") + more)
    };
    match (keys(value), value.list()) {
        (Some(keys), _) => format!("The keys there are: {keys}"),
        (_, Some(items)) => {
            let first = items.first().and_then(keys);
            let first = first.map(|keys| format!(" The first has the keys: {keys}"));
            let items = count(items.len(), "item");
            format!("There is a list of {items}.{}", first.unwrap_or_default())
        }
        _ => format!("The value there is {}", excerpt(value.as_str(), 100)),
    }
}

/// Without the layout, which is much of what a model would pay for.
fn compact(json: &str) -> String {
    let mut spaces = outside_quotes(json).filter(|(_, letter)| letter.is_whitespace()).peekable();
    let kept = json.char_indices().filter(|letter| spaces.next_if_eq(letter).is_none());
    kept.map(|(_, letter)| letter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOP: &str = r#"Found: {"shop": {"odd key": null, "id": 123456789012345678901234, "items": [
        {"name": "a b", "size": 1.50}, {"name": "it's ]", "size": 12}, {"name": "c", "tags": ["x"]}
    ]}} (that is all)"#;

    #[test]
    fn paths_pick_values_as_they_were_written() {
        for (path, picked) in [
            ("shop.id", "123456789012345678901234"),
            ("$.shop.items[0]", r#"{"name":"a b","size":1.50}"#),
            (".shop.items[-2].name", "it's ]"),
            ("shop.items.2.tags", r#"["x"]"#),
            ("shop['odd key']", "null"),
            ("shop.items.length", "3"),
            ("shop.items[*].size", "[1.50,12]"),
            ("shop.items[-2:].name", r#"["it's ]","c"]"#),
            ("shop.items[:1].name", r#"["a b"]"#),
            ("$..size", "[1.50,12]"),
            ("shop.items[?(@.size >= 12)].size", "[12]"),
            (r#"shop.items[?(@.name == "it's ]")].size"#, "[12]"),
            ("shop.items[?(@.tags)].name", r#"["c"]"#),
        ] {
            assert_eq!(pick(SHOP, path).as_deref(), Ok(picked), "{path}");
        }
        assert_eq!(pick("{\"a\": 1}\n{\"a\": 2}\n", "[*].a").unwrap(), "[1,2]");
    }

    #[test]
    fn a_miss_says_what_is_there() {
        for (text, path, words) in [
            (SHOP, "shop.itmes", "`itmes`. The keys there are: odd key, id, items"),
            (SHOP, "shop.items[3]", "a list of 3 items. The first has the keys: name, size"),
            (SHOP, "shop.items[", "cannot be read"),
            (SHOP, "shop.items[?(@.name == 'a' && @.size == 'b')]", "cannot be read"),
            ("plain words with a [1] in them", "[0]", "not JSON"),
            (&("[".repeat(5000) + &"]".repeat(5000)), "..a", "too much"),
        ] {
            let why = pick(text, path).unwrap_err();
            assert!(why.contains(words), "{path}: {why}");
        }
    }

    #[test]
    fn no_path_panics() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces: Vec<_> =
            "$ @ . .. [ ] ? ( ) * : -1 9223372036854775807 ' \" \\ == < é shop items"
                .split(' ')
                .collect();
        let found = (0..5000).filter(|_| {
            let length = random.usize(..8);
            let path: String = (0..length).map(|_| pieces[random.usize(..pieces.len())]).collect();
            pick(SHOP, &path).is_ok()
        });
        assert!(found.count() > 100);
    }
}
