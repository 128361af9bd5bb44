//! Small models write `"3"` for `3`, and large ones a whole object in quotes.
//!
//! Invariant: quotes come off only where the schema rules text out and nothing is lost. All else
//! keeps its bytes, so that long numbers survive.

use serde_json::Value;

use crate::json::{DEEPEST_JSON, Object, Raw, Writer};

/// A value with more alternatives than this stays as it is.
const MOST_ALTERNATIVES: usize = 256;

/// `None` if there is nothing to change.
pub fn without_quotes(arguments: &Raw, schema: &Value) -> Option<Raw> {
    Schema(schema).convert(arguments, vec![schema], DEEPEST_JSON)
}

/// Whether the schema is worth reading.
pub fn may_hold_quotes(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(may_hold_quotes),
        Value::Object(members) => members.values().any(may_hold_quotes),
        _ => value.as_str().and_then(unquoted).is_some(),
    }
}

/// The value that `text` spells, and its JSON. `007` and `1.10` are more than their numbers.
fn unquoted(text: &str) -> Option<(Value, &str)> {
    let json = match text {
        "True" => "true",
        "False" => "false",
        _ => text,
    };
    let value: Value = serde_json::from_str(json).ok()?;
    let is_exact = value.is_array() || value.is_object() || value.to_string().as_str() == json;
    (is_exact && !value.is_string()).then_some((value, json))
}

/// The whole schema, into which references point.
struct Schema<'a>(&'a Value);

impl<'a> Schema<'a> {
    /// `value` has to suit one of `nodes`. Quotes hide nesting, so it is counted here too.
    fn convert(&self, value: &Raw, nodes: Vec<&'a Value>, levels: usize) -> Option<Raw> {
        let below = levels.checked_sub(1)?;
        if let Some(text) = value.text() {
            let bare = self.unquote(&text.decode(), nodes.clone())?;
            return self.convert(&bare, nodes, below).or(Some(bare));
        }
        let (nodes, mut has_changed) = (self.alternatives(nodes, |_| true)?, false);
        let mut part = |part: &Raw, own: &dyn Fn(&'a Value) -> Option<&'a Value>, rest: &str| {
            let nodes = nodes.iter().filter_map(|node| {
                own(node).or(node.get(rest).filter(|_| node.get("patternProperties").is_none()))
            });
            let nodes = nodes.filter(|node| **node != false).collect();
            let converted = self.convert(part, nodes, below);
            has_changed |= converted.is_some();
            converted.unwrap_or_else(|| part.clone())
        };
        let converted = match value.list() {
            Some(items) => {
                let item = |(at, item)| part(item, &|node| node["prefixItems"].get(at), "items");
                Writer::raw_list(&items.iter().enumerate().map(item).collect::<Vec<_>>())
            }
            None => Object::of(value.object()?.iter().map(|(key, member)| {
                (key, part(member, &|node| node["properties"].get(key), "additionalProperties"))
            }))
            .into_raw(),
        };
        has_changed.then_some(converted)
    }

    fn unquote(&self, text: &str, nodes: Vec<&'a Value>) -> Option<Raw> {
        let (value, json) = unquoted(text)?;
        let is_untyped = |node: &Value| node.get("type").is_none();
        let mut nodes = self.alternatives(nodes, is_untyped)?;
        nodes.retain(|node| !is_untyped(node) || self.branches(node).next().is_none());
        let any_takes = |value: &Value| nodes.iter().any(|node| takes_kind(node, value));
        (any_takes(&value) && !any_takes(&"".into())).then(|| Raw::checked(&json.into()).ok())?
    }

    /// These nodes, and all that those which `opens` lead to.
    fn alternatives(
        &self,
        mut nodes: Vec<&'a Value>,
        opens: impl Fn(&Value) -> bool,
    ) -> Option<Vec<&'a Value>> {
        for at in 0..MOST_ALTERNATIVES {
            let Some(&node) = nodes.get(at) else { return Some(nodes) };
            for branch in self.branches(node).filter(|_| opens(node)).take(MOST_ALTERNATIVES) {
                if !nodes.iter().any(|known| std::ptr::eq(*known, branch)) {
                    nodes.push(branch);
                }
            }
        }
        None
    }

    fn branches(&self, node: &'a Value) -> impl Iterator<Item = &'a Value> + use<'a> {
        let target = node["$ref"].as_str().and_then(|to| self.0.pointer(to.strip_prefix('#')?));
        let lists = ["anyOf", "oneOf", "allOf"].map(|key| node[key].as_array());
        target.into_iter().chain(lists.into_iter().flatten().flatten())
    }
}

/// True also of a node that does not say.
fn takes_kind(node: &Value, value: &Value) -> bool {
    let is_named = |name: &Value| match name.as_str() {
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("null") => value.is_null(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => true,
    };
    let is_like = |option: &Value| std::mem::discriminant(option) == std::mem::discriminant(value);
    match (&node["type"], &node["enum"]) {
        (Value::Array(names), _) => names.iter().any(is_named),
        (Value::Null, Value::Array(options)) => options.iter().any(is_like),
        (Value::Null, _) => node.get("const").is_none_or(is_like),
        (name, _) => is_named(name),
    }
}
