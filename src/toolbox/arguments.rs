//! Reads a call's arguments once, so that what is judged is what the server gets.

use serde_json::{Map, Value};

use crate::json::{Raw, Writer};
use crate::mcp::{DEEPEST_JSON, Shape};
use crate::wording::visible;

pub struct Arguments {
    /// The caller's own bytes for each argument that was not converted, so that long numbers survive.
    pub raw: Raw,
    pub values: Map<String, Value>,
}

impl Arguments {
    pub fn read(raw: &Raw, schema: &Raw) -> Result<Self, String> {
        let shape = Shape::of(raw.as_str());
        if shape.is_too_deep() {
            return Err(format!("they are nested over {DEEPEST_JSON} deep"));
        }
        let mut values: Map<String, Value> = raw.parse().map_err(|error| error.to_string())?;
        // Parsers differ on which of the two counts, and a rule would see only one.
        if shape.members != values.len() + values.values().map(members_within).sum::<usize>() {
            return Err("an argument is given twice".into());
        }
        if !values.values().any(holds_quoted_value) {
            return Ok(Self { raw: raw.clone(), values });
        }
        let mut members = raw.object().unwrap_or_default();
        let schema: Value = schema.parse().unwrap_or_default();
        for (key, value) in &mut values {
            if convert(value, &schema["properties"][key]) {
                members.set(key, Raw::of(value));
            }
        }
        Ok(Self { raw: Writer::raw_object(|out| out.members(&members)), values })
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

/// Small models write `"3"` for `3`. This is the value in the quotes, if taking them off loses
/// nothing: `"007"` and `"1.10"` stay as they are.
fn unquoted(value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    let inner: Value = serde_json::from_str(text).ok()?;
    let exact = inner.is_array() || inner.is_object() || inner.to_string().as_str() == text;
    (exact && !inner.is_string()).then_some(inner)
}

fn holds_quoted_value(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_quoted_value),
        Value::Object(members) => members.values().any(holds_quoted_value),
        _ => unquoted(value).is_some(),
    }
}

fn convert(value: &mut Value, schema: &Value) -> bool {
    match value {
        Value::Array(items) => {
            items.iter_mut().fold(false, |any, item| convert(item, &schema["items"]) | any)
        }
        Value::Object(members) => members
            .iter_mut()
            .fold(false, |any, (key, value)| convert(value, &schema["properties"][key]) | any),
        _ => {
            let wanted =
                types(schema).filter(|types| !types.contains(&"string")).unwrap_or_default();
            let inner =
                unquoted(value).filter(|inner| wanted.iter().any(|name| is_of_type(inner, name)));
            inner.map(|inner| *value = inner).is_some()
        }
    }
}

/// The types that the schema allows, if it says.
fn types(schema: &Value) -> Option<Vec<&str>> {
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Value::String(name), _) => Some(vec![name]),
        (Value::Array(names), _) => names.iter().map(Value::as_str).collect(),
        (_, branches) => Some(branches?.iter().map(types).collect::<Option<Vec<_>>>()?.concat()),
    }
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match name {
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "null" => value.is_null(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => false,
    }
}
