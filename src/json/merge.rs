//! The two ways in which JSON values accumulate: streamed pieces, and token counts.

use serde_json::Value;

use super::Raw;

/// Members that name a block rather than hold a piece of it, so each delta may repeat them.
const LABELS: [&str; 5] = ["type", "index", "id", "format", "role"];

/// No provider counts in more ways than this.
const MOST_COUNTS: usize = 100;
const DEEPEST_COUNTS: usize = 4;

/// Adds a streamed `piece` to `whole`: text is appended, and so are list items, except that an
/// item with the `type` and `index` of an earlier one continues it.
pub fn merge_delta(whole: &mut Value, piece: Value) {
    match (whole, piece) {
        (_, Value::Null) => {}
        (Value::String(whole), Value::String(piece)) => whole.push_str(&piece),
        (Value::Object(whole), Value::Object(piece)) => {
            for (key, piece) in piece {
                let is_label = LABELS.contains(&key.as_str());
                let whole = whole.entry(key).or_insert(Value::Null);
                if !is_label || whole.is_null() || *whole == "" {
                    merge_delta(whole, piece);
                }
            }
        }
        (Value::Array(whole), Value::Array(pieces)) => {
            for piece in pieces {
                // Streams continue a recent block; looking no further keeps this linear.
                let reach = if piece["index"].is_number() { 8 } else { 1 };
                match whole.iter_mut().rev().take(reach).find(|block| continues(block, &piece)) {
                    Some(block) => merge_delta(block, piece),
                    None => whole.push(piece),
                }
            }
        }
        (whole, piece) => *whole = piece,
    }
}

fn continues(block: &Value, piece: &Value) -> bool {
    let other_id = block["id"].is_string() && piece["id"].is_string() && block["id"] != piece["id"];
    // Without an index, only reasoning is known to come in pieces, until it is signed.
    let is_open = || {
        matches!(block["type"].as_str(), Some("reasoning.text" | "reasoning.summary"))
            && block["signature"].as_str().is_none_or(str::is_empty)
    };
    (piece["index"].is_number() || is_open())
        && block["index"] == piece["index"]
        && block["type"] == piece["type"]
        && !other_id
}

/// Adds every number in `more` to the one at the same place in `sum`.
pub fn add_numbers(sum: &Raw, more: &Raw) -> Raw {
    add_within(sum, more, DEEPEST_COUNTS)
}

fn add_within(sum: &Raw, more: &Raw, depth: usize) -> Raw {
    if let Some((mut sum, more)) = sum
        .object()
        .zip(more.object())
        .filter(|(sum, _)| depth > 0 && sum.iter().count() <= MOST_COUNTS)
    {
        for (key, more) in more.iter().take(MOST_COUNTS) {
            sum.set(
                key,
                sum.get(key).map_or_else(|| more.clone(), |sum| add_within(sum, more, depth - 1)),
            );
        }
        return sum.into_raw();
    }
    fn both<T: std::str::FromStr>(pair: [&Raw; 2]) -> Option<(T, T)> {
        pair[0].as_str().parse().ok().zip(pair[1].as_str().parse().ok())
    }
    match both::<u64>([sum, more]) {
        Some((a, b)) => Raw::of(&a.saturating_add(b)),
        None if more.is_null() => sum.clone(),
        None => both::<f64>([sum, more]).map_or_else(|| more.clone(), |(a, b)| Raw::of(&(a + b))),
    }
}
