//! Repairs the copy of a tool's schema that goes to a provider, which would otherwise refuse the
//! whole request over it.
//!
//! Invariant: only schema positions are walked, so a parameter named `title` is safe, and keys
//! keep their order, in which grammar engines generate. The server still checks the original.

mod union;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::Raw;
use union::merge;

type Node = Map<String, Value>;

/// References that multiply are followed only this far.
const MOST_NODES: usize = 2000;
const DEEPEST: usize = 24;
/// What a reference copies counts as one more node for each so many bytes.
const BYTES_PER_NODE: usize = 100;
const UNIONS: [&str; 2] = ["anyOf", "oneOf"];
const NOT_AT_ROOT: [&str; 8] =
    ["enum", "const", "not", "if", "then", "else", "items", "prefixItems"];
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

/// What a provider asks of a schema, beyond what all of them do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaRules {
    drop_keywords: Vec<String>,
    only_keywords: Option<Vec<String>>,
    only_formats: Option<Vec<String>>,
    /// Every value has exactly one type: no lists, unions or blanks.
    one_type: bool,
    only_text_enums: bool,
    /// Of a length or a number of items.
    largest_bound: Option<u64>,
    /// Up to 64 letters, digits, `_`, `.` and `-`. Others are named in the description instead.
    plain_argument_names: bool,
}

impl SchemaRules {
    /// For a provider that has refused a schema for reasons of its own.
    pub fn strictest() -> Self {
        let keywords = ["type", "description", "properties", "required", "items", "enum"];
        Self {
            only_keywords: Some(keywords.map(String::from).into()),
            one_type: true,
            only_text_enums: true,
            plain_argument_names: true,
            ..Self::default()
        }
    }

    pub fn repair(&self, schema: &Raw) -> Raw {
        let original = readable(schema, 2 * DEEPEST);
        let mut walk = Walk { rules: self, original: &original, open: Vec::new(), nodes: 0 };
        let mut root = walk.gather(&original, 0, true);
        root.retain(|key, _| !NOT_AT_ROOT.contains(&&**key));
        root.insert("type".into(), "object".into());
        root.entry("properties").or_insert_with(|| json!({}));
        self.settle(&mut root);
        if self.plain_argument_names {
            describe_odd_names(&mut root);
        }
        Raw::of(&root)
    }

    /// Makes a node that is complete into one that the provider takes.
    fn settle(&self, node: &mut Node) {
        if !self.takes("const")
            && let Some(only) = node.shift_remove("const")
        {
            node.entry("enum").or_insert_with(|| json!([only]));
        }
        if self.one_type {
            self.keep_to_one_type(node);
        }
        let is_array = |kind: &Value| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
        };
        if node.get("type").is_some_and(is_array) && !node.contains_key("items") {
            let mut anything = Node::new();
            self.settle(&mut anything);
            node.insert("items".into(), anything.into());
        }
        node.retain(|key, value| self.takes(key) && self.takes_value(key, value));
        drop_unknown_requirements(node, self.one_type);
    }

    /// Such a provider also refuses a keyword that is about another type.
    fn keep_to_one_type(&self, node: &mut Node) {
        if let Some(Value::Array(options)) = node.get_mut("enum") {
            options.retain(|option| !option.is_null());
        }
        if node.get("type").is_none_or(|kind| kind == "null") {
            node.insert("type".into(), implied_type(node).into());
        }
        let kind = node["type"].clone();
        node.retain(|key, _| match key.as_str() {
            "items" | "minItems" | "maxItems" => kind == "array",
            "properties" | "required" => kind == "object",
            "minLength" | "maxLength" => kind == "string",
            "enum" => kind == "string" || !self.only_text_enums,
            _ => true,
        });
    }

    fn takes(&self, keyword: &str) -> bool {
        let lists = |list: &Vec<String>| list.iter().any(|listed| listed == keyword);
        self.only_keywords.as_ref().is_none_or(lists) && !lists(&self.drop_keywords)
    }

    fn takes_value(&self, keyword: &str, value: &Value) -> bool {
        match (keyword, value) {
            ("minLength" | "maxLength" | "minItems" | "maxItems", _) => value
                .as_u64()
                .is_some_and(|bound| self.largest_bound.is_none_or(|most| bound <= most)),
            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", _) => {
                value.is_number()
            }
            ("enum", Value::Array(options)) => {
                !options.is_empty()
                    && (!self.only_text_enums
                        || options
                            .iter()
                            .all(|option| option.as_str().is_some_and(|text| !text.is_empty())))
            }
            ("format", Value::String(format)) => {
                self.only_formats.as_ref().is_none_or(|formats| formats.contains(format))
            }
            // Providers check it with engines that have no Unicode classes or look-around.
            ("pattern", Value::String(pattern)) => {
                ![r"\p{", r"\P{", "(?=", "(?!", "(?<"].iter().any(|part| pattern.contains(part))
            }
            ("description" | "title", _) => value.is_string(),
            ("required" | "examples", _) => value.is_array(),
            ("enum" | "format" | "pattern", _) => false,
            _ => true,
        }
    }
}

struct Walk<'a> {
    rules: &'a SchemaRules,
    original: &'a Value,
    /// The references that lead here.
    open: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Walk<'a> {
    fn node(&mut self, schema: &'a Value, depth: usize) -> Node {
        let mut node = self.gather(schema, depth, false);
        self.rules.settle(&mut node);
        node
    }

    /// All that a schema says of one value, through references and the unions that cannot stay.
    fn gather(&mut self, schema: &'a Value, depth: usize, is_root: bool) -> Node {
        self.nodes += 1;
        let (mut node, mut parts, below) = (Node::new(), Vec::new(), depth + 1);
        for (key, value) in schema.as_object().into_iter().flatten() {
            let is_union = UNIONS.contains(&&**key) && (is_root || self.rules.one_type);
            let rules = self.rules;
            let mut branches = || {
                let branches = value.as_array().into_iter().flatten();
                branches.map(|branch| self.gather(branch, below, is_root)).collect::<Vec<_>>()
            };
            match key.as_str() {
                _ if depth >= DEEPEST && !["type", "description"].contains(&&**key) => {}
                "allOf" => parts.extend(branches()),
                _ if is_union => parts.push(rules.one_for_all(branches(), is_root)),
                _ => node.extend(self.member(key, value, below).map(|value| (key.clone(), value))),
            }
        }
        let target =
            schema["$ref"].as_str().map(|reference| self.follow(reference, below, is_root));
        target.into_iter().chain(parts).for_each(|part| merge(&mut node, part));
        node
    }

    fn member(&mut self, key: &str, value: &'a Value, depth: usize) -> Option<Value> {
        Some(match (key, value) {
            ("default" | "const" | "enum" | "examples", _) => self.copy(value),
            ("definitions" | "id", _) | (_, Value::Null) => return None,
            _ if key.starts_with('$') => return None,
            ("type", _) => types(value, self.rules.one_type)?,
            ("properties" | "patternProperties" | "dependentSchemas", _) => {
                let allowed = value.as_object()?.iter().filter(|(_, schema)| **schema != false);
                Node::from_iter(
                    allowed.map(|(name, schema)| (name.clone(), self.node(schema, depth).into())),
                )
                .into()
            }
            ("anyOf" | "oneOf" | "prefixItems", _) => {
                let branches = value.as_array().filter(|branches| !branches.is_empty())?;
                branches.iter().map(|branch| Value::Object(self.node(branch, depth))).collect()
            }
            // The tuples of older drafts.
            ("items", Value::Array(places)) => {
                let places = places.iter().map(|place| self.node(place, depth)).collect();
                let mut item = self.rules.one_for_all(places, false);
                item.retain(|_, _| self.rules.one_type);
                self.rules.settle(&mut item);
                item.into()
            }
            ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => value.clone(),
            (
                "items"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "additionalItems"
                | "contains"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                _,
            ) => self.node(value, depth).into(),
            // What it points to is gone.
            (_, Value::Array(_) | Value::Object(_)) if value.to_string().contains("\"#/") => {
                return None;
            }
            _ => self.copy(value),
        })
    }

    fn copy(&mut self, value: &Value) -> Value {
        if !self.open.is_empty() {
            self.nodes += value.to_string().len() / BYTES_PER_NODE;
        }
        value.clone()
    }

    fn follow(&mut self, reference: &'a str, depth: usize, is_root: bool) -> Node {
        let pointer = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        let target = pointer.strip_prefix('#').and_then(|pointer| self.original.pointer(pointer));
        let Some(target) = target.filter(|_| depth <= DEEPEST) else { return Node::new() };
        let is_last = self.open.contains(&reference) || self.nodes > MOST_NODES;
        self.open.push(reference);
        let node = self.gather(target, if is_last { DEEPEST } else { depth }, is_root);
        self.open.pop();
        node
    }
}

/// Half an emoji in one description, or a number out of range, must not cost all the arguments.
fn readable(raw: &Raw, depth: usize) -> Value {
    let part = |part: &Raw| readable(part, depth - 1);
    raw.parse().unwrap_or_else(|_| match (raw.object(), raw.list()) {
        _ if depth == 0 => Value::Null,
        (Some(members), _) => members.iter().map(|(key, value)| (key, part(value))).collect(),
        (_, Some(items)) => items.iter().map(part).collect(),
        _ => raw.text().map(|text| text.decode()).into(),
    })
}

fn types(written: &Value, only_one: bool) -> Option<Value> {
    let known = |name: &Value| match name.as_str()?.to_lowercase().as_str() {
        "str" | "text" => Some("string"),
        "int" => Some("integer"),
        "float" | "double" => Some("number"),
        "bool" => Some("boolean"),
        "list" => Some("array"),
        "dict" => Some("object"),
        name => TYPES.into_iter().find(|known| *known == name),
    };
    let Some(names) = written.as_array() else { return known(written).map(Value::from) };
    let names: indexmap::IndexSet<_> = names.iter().filter_map(known).collect();
    match only_one {
        true => names.into_iter().find(|name| *name != "null").map(Value::from),
        false => (!names.is_empty()).then(|| names.into_iter().collect()),
    }
}

fn implied_type(node: &Node) -> &'static str {
    match node.get("enum").map(|options| &options[0]).or(node.get("default")) {
        _ if node.contains_key("properties") => "object",
        _ if node.contains_key("items") => "array",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Array(_)) => "array",
        Some(Value::Object(_)) => "object",
        _ => "string",
    }
}

/// A node without `properties` may be a condition on those of its parent.
fn drop_unknown_requirements(node: &mut Node, even_without_properties: bool) {
    let Some(Value::Array(names)) = node.get("required") else { return };
    let is_known = |name: &&str| {
        node.get("properties").map_or(!even_without_properties, |known| known.get(name).is_some())
    };
    let names: indexmap::IndexSet<_> =
        names.iter().filter_map(Value::as_str).filter(is_known).collect();
    match Value::from_iter(names) {
        none if none == json!([]) => node.shift_remove("required"),
        names => node.insert("required".into(), names),
    };
}

/// The model can still pass them, and no name has to be mapped back.
fn describe_odd_names(root: &mut Node) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let Some(Value::Object(properties)) = root.get_mut("properties") else { return };
    let (plain, odd): (Node, Node) =
        std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
    *properties = plain;
    if !odd.is_empty() {
        let required = root.get("required").and_then(Value::as_array).into_iter().flatten();
        let required: Vec<_> =
            required.filter_map(Value::as_str).filter(|name| odd.contains_key(*name)).collect();
        let said = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let more = json!({"properties": odd, "required": required});
        root.insert("description".into(), format!("{said} It also takes: {more}").trim().into());
        root.shift_remove("additionalProperties");
        drop_unknown_requirements(root, true);
    }
}
