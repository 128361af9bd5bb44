//! The input is three lines: a tool, the arguments of a `toolmux_read_result`, and a result.

use serde_json::{Value, json};

use super::{PROVIDERS, assert_json, dice};
use crate::json::{Raw, Text};
use crate::mcp::Tool;
use crate::provider::SchemaRules;
use crate::results::reader::{Request, first_page};
use crate::script::{Detail, signature};
use crate::search::words;
use crate::upstream::estimate_tokens;

pub fn tools(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.splitn(3, '\n');
    let mut json = || Raw::checked(&lines.next()?.into()).ok();
    let (tool, arguments) = (json().and_then(Tool::read), json());
    let (result, bytes) = (lines.next().unwrap_or_default(), dice(input).usize(..600));

    tool.iter().for_each(check_tool);
    if let Some(request) = arguments.and_then(|arguments| Request::read(&arguments).ok()) {
        let answer = request.answer(result, bytes).unwrap_or_else(|refusal| refusal);
        assert!(answer.len() <= bytes.max(300) + request.id.len(), "{bytes}: {answer}");
    }
    check_paging(result, bytes);
    words::terms(result, |term| assert!(!term.is_empty() && !term.contains(char::is_whitespace)));
    assert!(estimate_tokens(input) <= 1000 * input.len());
}

fn check_tool(tool: &Tool) {
    let strictest = SchemaRules::strictest();
    let mut all: Vec<_> = PROVIDERS.iter().map(|quirks| &quirks.schema).collect();
    all.dedup();
    for rules in all.into_iter().chain([&strictest]) {
        let repaired = rules.repair(&tool.input_schema);
        assert_json(repaired.as_str());
        let Ok(schema) = repaired.parse::<Value>() else { continue };
        assert!(schema["type"] == "object" && schema["properties"].is_object(), "{schema}");
        check_node(&schema, rules == &strictest);
    }
    for detail in [Detail::Types, Detail::Full] {
        let signature = signature("a server", tool, detail);
        assert!(signature.starts_with("tools.a_server.") && signature.ends_with('>'));
        assert!(detail == Detail::Full || !signature.contains('\n'), "{signature}");
    }
}

/// What providers are known to refuse a whole request for.
fn check_node(node: &Value, has_one_type: bool) {
    assert!(node.is_object() && node.get("$ref").is_none(), "{node}");
    assert!(!has_one_type || node["type"].is_string(), "{node}");
    assert!(node["type"] != "array" || node.get("items").is_some(), "{node}");
    for name in node["required"].as_array().into_iter().flatten() {
        assert!(name.is_string(), "{node}");
    }
    let properties = node["properties"].as_object().into_iter().flat_map(|all| all.values());
    properties.chain(node.get("items")).for_each(|inner| check_node(inner, has_one_type));
}

/// Following the offsets from page to page gives the whole result.
fn check_paging(result: &str, bytes: usize) {
    let Some((_, first)) = first_page(&Text::new(result), bytes, || "r".into()) else {
        return assert!(result.len() <= bytes);
    };
    let (mut page, mut read) = (first.decode(), String::new());
    loop {
        let (shown, note) = page.rsplit_once("\n\n[").unwrap_or(("", &page));
        read.push_str(shown);
        if note.starts_with("That is the end") {
            return assert_eq!(read, result);
        }
        assert!(note.contains(&format!("offset {}", read.len())), "{note}");
        let request = Request::read(&Raw::of(&json!({"id": "r", "offset": read.len()})));
        page = request.and_then(|request| request.answer(result, bytes)).expect("a next page");
    }
}
