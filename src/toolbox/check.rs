//! Checks a call against its tool's schema, for a model that may never have seen that.

use serde_json::Value;

use super::{Entry, arguments::Arguments};
use crate::json::Raw;
use crate::wording::excerpt;

impl Entry {
    /// Finds what is missing or of the wrong type at the top level, and gives the schema with that,
    /// in at most `bytes`.
    pub fn check(&self, arguments: &Raw, bytes: usize) -> Result<(), String> {
        let schema = &self.tool.input_schema;
        let faults = match Arguments::read(arguments, schema) {
            Ok(read) => faults(&read.values, &schema.parse().unwrap_or_default()),
            Err(why) => vec![why],
        };
        if faults.is_empty() {
            return Ok(());
        }
        let faults = faults.join("; ");
        let faults = excerpt(&faults, bytes / 2);
        let start = format!("The call did not run: {faults}. Call it again to suit this:\n");
        Err(start.clone() + &self.manual(bytes.saturating_sub(start.len())))
    }
}

fn faults(arguments: &serde_json::Map<String, Value>, schema: &Value) -> Vec<String> {
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    // Servers fill in a default even where their schema calls the parameter required.
    let missing = required.iter().filter(|&&name| {
        !arguments.contains_key(name) && schema["properties"][name].get("default").is_none()
    });
    let mistyped = arguments.iter().filter(|(name, value)| {
        let is_left_out = value.is_null() && !required.contains(&name.as_str());
        !is_left_out && !may_be(value, &schema["properties"][name])
    });
    missing
        .map(|name| format!("`{name}` is missing"))
        .chain(mistyped.map(|(name, _)| format!("`{name}` has the wrong type")))
        .collect()
}

/// False only if the schema's types plainly rule the value out.
fn may_be(value: &Value, schema: &Value) -> bool {
    let is_a = |kind: &Value| match kind.as_str() {
        Some("string") => value.is_string(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("null") => value.is_null(),
        _ => true,
    };
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        _ if value.is_null() && schema["nullable"] == true => true,
        (Value::Array(kinds), _) => kinds.iter().any(is_a),
        (Value::Null, Some(branches)) => branches.iter().any(|branch| may_be(value, branch)),
        (kind, _) => is_a(kind),
    }
}
