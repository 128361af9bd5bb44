//! Reads a call's arguments once, so that what is judged is what the server gets.

mod quoted;

use serde_json::{Map, Value};

use crate::json::Raw;
use crate::json::{DEEPEST_JSON, Shape};
use crate::wording::visible;

pub struct Arguments {
    /// The caller's own bytes, but for quotes that the schema rules out.
    pub raw: Raw,
    pub values: Map<String, Value>,
}

impl Arguments {
    pub fn read(raw: &Raw, schema: &Raw) -> Result<Self, String> {
        let written = Self::as_written(raw)?;
        let suspect = written.values.values().any(quoted::may_hold_quotes);
        let bare = suspect.then(|| quoted::without_quotes(raw, &schema.parse().ok()?)).flatten();
        bare.map_or(Ok(written), |bare| Self::as_written(&bare))
    }

    fn as_written(raw: &Raw) -> Result<Self, String> {
        let shape = Shape::of(raw.as_str());
        if shape.is_too_deep() {
            return Err(format!("they are nested over {DEEPEST_JSON} deep"));
        }
        let values: Map<String, Value> = raw.parse().map_err(|error| error.to_string())?;
        // Parsers differ on which of the two counts, and a rule would see only one.
        if shape.members != values.len() + values.values().map(members_within).sum::<usize>() {
            return Err("an argument is given twice".into());
        }
        Ok(Self { raw: raw.clone(), values })
    }
}

/// Each argument as a person should see it: whole, and with nothing hidden behind an escape.
pub fn argument_lines(arguments: &Raw) -> impl Iterator<Item = String> + use<> {
    let arguments = arguments.object().unwrap_or_default();
    let line = |(name, value): (&str, &Raw)| {
        let unescaped =
            value.as_str().contains('\\').then(|| value.parse::<Value>().ok()).flatten();
        let value = unescaped.map_or_else(|| value.on_one_line(), |value| Raw::of(&value));
        visible(&format!("{}: {}", Raw::of(name).as_str(), value.as_str()))
    };
    arguments.iter().map(line).collect::<Vec<_>>().into_iter()
}

fn members_within(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(members_within).sum(),
        Value::Object(members) => members.values().map(|member| 1 + members_within(member)).sum(),
        _ => 0,
    }
}
