//! Reads a path, in the forms of JSONPath, jq and JavaScript that models write.

use std::cmp::Ordering;

use serde_json::Value;

pub enum Step {
    Key(String),
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    Every,
    /// The value and all that is in it, at any depth.
    Within,
    /// The children in which the path finds something, which has to pass the comparison if there is one.
    Filter(Vec<Step>, Option<Comparison>),
}

pub struct Comparison {
    /// `None` stands for values that are neither equal nor ordered.
    pub passing: Vec<Option<Ordering>>,
    pub with: Value,
}

pub fn parse(path: &str) -> Option<Vec<Step>> {
    let is_rooted = path.starts_with(['$', '@']) && !path[1..].starts_with(char::is_alphanumeric);
    let (mut rest, mut steps) = (&path[usize::from(is_rooted)..], Vec::new());
    while !rest.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            let end = outside_quotes(inside).find(|(_, letter)| *letter == ']')?.0;
            steps.push(bracketed(inside[..end].trim())?);
            rest = &inside[end + 1..];
        } else if let Some(after) = rest.strip_prefix("..") {
            steps.push(Step::Within);
            rest = after;
        } else {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let name;
            (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            match name {
                "" => {}
                "*" => steps.push(Step::Every),
                name => steps.push(Step::Key(name.into())),
            }
        }
    }
    Some(steps)
}

fn bracketed(inside: &str) -> Option<Step> {
    if let Some(test) = inside.strip_prefix('?').map(str::trim) {
        return filter(test.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(test));
    }
    let bound = |text: &str| match text.trim() {
        "" => Some(None),
        number => number.parse().ok().map(Some),
    };
    match (literal(inside), inside.split_once(':')) {
        _ if matches!(inside, "*" | "") => Some(Step::Every),
        (Some(Value::String(key)), _) => Some(Step::Key(key)),
        (_, Some((from, to))) => Some(Step::Slice(bound(from)?, bound(to)?)),
        _ => inside.parse().ok().map(Step::Index),
    }
}

fn filter(test: &str) -> Option<Step> {
    use Ordering::{Equal, Greater, Less};
    let Some((at, _)) = outside_quotes(test).find(|(_, letter)| "=!<>".contains(*letter)) else {
        return Some(Step::Filter(parse(test.trim())?, None));
    };
    let value = test[at..].trim_start_matches(['=', '!', '<', '>']);
    let passing = match &test[at..test.len() - value.len()] {
        "=" | "==" | "===" => vec![Some(Equal)],
        "!=" | "!==" => vec![Some(Less), Some(Greater), None],
        "<" => vec![Some(Less)],
        ">" => vec![Some(Greater)],
        "<=" => vec![Some(Less), Some(Equal)],
        ">=" => vec![Some(Greater), Some(Equal)],
        _ => return None,
    };
    let comparison = Comparison { passing, with: literal(value.trim())? };
    Some(Step::Filter(parse(test[..at].trim())?, Some(comparison)))
}

fn literal(text: &str) -> Option<Value> {
    let quoted = text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''));
    match quoted {
        Some(inner) => (!inner.contains('\'')).then(|| inner.into()),
        None => serde_json::from_str(text).ok(),
    }
}

/// Each character that is not part of a quoted string, with its place.
pub fn outside_quotes(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut is_escaped) = (None, false);
    text.char_indices().filter(move |&(_, letter)| {
        match quote {
            None if letter == '"' || letter == '\'' => quote = Some(letter),
            None => return true,
            Some(_) if std::mem::take(&mut is_escaped) => {}
            Some(closing) if letter == closing => quote = None,
            Some(_) => is_escaped = letter == '\\',
        }
        false
    })
}
