//! The headers in which a modern request repeats parts of its body.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::json::{Object, Raw};
use crate::mcp::message::{Message, meta};

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// Ours: the client speaks stdio, and so knows nothing of `Mcp-Param-*`.
pub const FROM_STDIO: HeaderName = HeaderName::from_static("x-toolmux-stdio");
const MARK: &str = "x-mcp-header";

/// The version, method and name of a modern request. A legacy message has none.
pub fn of(message: &Message) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Message::Request { method, params, .. } = message
        && let Some(version) =
            params.object("_meta").and_then(|meta| meta.read::<String>(meta::VERSION))
    {
        headers.extend([(VERSION, encode(&version)), (METHOD, encode(method))]);
        headers.extend(name_in(method, params).map(|name| (NAME, encode(&name))));
    }
    headers
}

/// What `Mcp-Name` has to say, for the methods that have one.
pub fn name_in(method: &str, params: &Object) -> Option<String> {
    match method {
        "tools/call" | "prompts/get" => params.read("name"),
        "resources/read" => params.read("uri"),
        _ => None,
    }
}

pub fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && text.trim() == text
        && unwrap(text).is_none();
    let spelled =
        if is_plain { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    spelled.try_into().expect("both spellings are printable ASCII")
}

pub fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?.trim();
    unwrap(text)
        .map_or(Some(text.into()), |encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok())
}

fn unwrap(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// The `Mcp-Param-*` headers for a call, or `None` if the tool's marks break the rules, in which
/// case it must not be used over HTTP.
pub fn params(schema: &Raw, arguments: &Map<String, Value>) -> Option<Vec<(String, String)>> {
    if !schema.as_str().contains(MARK) {
        return Some(Vec::new());
    }
    let (schema, mut marks) = (schema.parse::<Value>().ok()?, Vec::new());
    collect_marks(&schema, Some(&Value::Object(arguments.clone())), &mut marks)?;
    let mut names: Vec<_> = marks.iter().map(|(name, _)| name.to_lowercase()).collect();
    names.sort();
    names.dedup();
    // A mark that was not reached through `properties` alone is in a place where none may be.
    let is_valid = names.len() == marks.len() && count_marks(&schema) == marks.len();
    is_valid.then(|| {
        marks
            .into_iter()
            .filter_map(|(name, value)| Some((format!("mcp-param-{name}"), value?)))
            .collect()
    })
}

/// The first `Mcp-Param-*` that a call should have, and lacks or has wrong.
pub fn mismatch(schema: &Raw, arguments: &Raw, sent: &HeaderMap) -> Option<String> {
    let expected =
        params(schema, &schema.as_str().contains(MARK).then(|| arguments.parse().ok())??)?;
    let is_said = |name: &str, value: &str| {
        sent.get(name).and_then(decode).is_some_and(|said| {
            said == value || said.strip_suffix(".0") == Some(value) && value.parse::<i64>().is_ok()
        })
    };
    expected.into_iter().find(|(name, value)| !is_said(name, value)).map(|(name, _)| name)
}

fn spell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        // To JSON Schema, `42.0` is the integer 42.
        other => other.to_string().trim_end_matches(".0").into(),
    }
}

fn collect_marks(
    schema: &Value,
    value: Option<&Value>,
    marks: &mut Vec<(String, Option<String>)>,
) -> Option<()> {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let value = value.and_then(|value| value.get(key)).filter(|value| !value.is_null());
        if let Some(name) = property.get(MARK) {
            let name = name.as_str().filter(|name| HeaderName::try_from(*name).is_ok())?;
            let types = property["type"]
                .as_array()
                .map_or(std::slice::from_ref(&property["type"]), Vec::as_slice);
            let is_primitive =
                |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
            let is_allowed = |kind: &Value| is_primitive(kind) || kind == "null";
            (types.iter().any(is_primitive) && types.iter().all(is_allowed)).then_some(())?;
            marks.push((name.into(), value.map(spell)));
        }
        collect_marks(property, value, marks)?;
    }
    Some(())
}

fn count_marks(schema: &Value) -> usize {
    match schema {
        Value::Object(members) => {
            usize::from(members.get(MARK).is_some_and(|mark| !mark.is_object()))
                + members.values().map(count_marks).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(count_marks).sum(),
        _ => 0,
    }
}

/// The schema without its marks.
pub fn unmarked(schema: &Raw) -> Raw {
    fn strip(schema: &mut Value) {
        if let Value::Object(members) = schema {
            members.retain(|key, mark| key != MARK || mark.is_object());
            members.values_mut().for_each(strip);
        }
    }
    let marked = schema.as_str().contains(MARK).then(|| schema.parse::<Value>().ok()).flatten();
    marked.map_or(schema.clone(), |mut value| {
        strip(&mut value);
        Raw::of(&value)
    })
}
