//! The two ways in which JSON values accumulate: streamed pieces, and token counts.

use serde_json::Value;

/// Members that name a block rather than hold a piece of it, so each delta may repeat them.
const LABELS: [&str; 5] = ["type", "index", "id", "format", "role"];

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
                match whole.iter_mut().rev().take(8).find(|block| continues(block, &piece)) {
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
    piece["index"].is_number()
        && block["index"] == piece["index"]
        && block["type"] == piece["type"]
        && !other_id
}

/// Adds every number in `more` to the one at the same place in `sum`.
pub fn add_numbers(sum: &mut Value, more: Value) {
    match (sum, more) {
        (_, Value::Null) => {}
        (Value::Object(sum), Value::Object(more)) => {
            for (key, more) in more {
                add_numbers(sum.entry(key).or_insert(Value::Null), more);
            }
        }
        (sum, more) => {
            *sum = match (sum.as_u64().zip(more.as_u64()), sum.as_f64().zip(more.as_f64())) {
                (Some((a, b)), _) => a.saturating_add(b).into(),
                (None, Some((a, b))) => (a + b).into(),
                (None, None) => more,
            }
        }
    }
}
