//! Changes in a newer server's words what an older client would refuse.
//!
//! Revisions are dates, so they compare as text.

use crate::config::random_token;
use crate::json::{Object, Raw};
use crate::mcp::{MODERN, ToolResult};

/// Kinds of content, and the revision that brought each.
const LATER_KINDS: [(&str, &str); 2] = [("audio", "2025-03-26"), ("resource_link", "2025-06-18")];

pub fn tool(mut tool: Object, revision: &str) -> Raw {
    let is_object = |schema: Object| schema.read("type") == Some("object");
    if revision < MODERN && !tool.object("outputSchema").is_some_and(is_object) {
        tool.take("outputSchema");
    }
    tool.into_raw()
}

pub fn result(result: ToolResult, revision: &str) -> Raw {
    let unfit = result.structured.filter(|value| revision < MODERN && !value.is_object());
    if unfit.is_none() && LATER_KINDS.iter().all(|(_, since)| revision >= *since) {
        return result.raw;
    }
    let mut fields = result.raw.object().unwrap_or_default();
    if let Some(mut blocks) = fields.get("content").and_then(Raw::list) {
        blocks = blocks.into_iter().map(|raw| block(raw, revision)).collect();
        if let Some(value) = unfit {
            fields.take("structuredContent");
            blocks.extend(blocks.is_empty().then(|| text(value.as_str())));
        }
        fields.set("content", Raw::of(&blocks));
    }
    if let Some(messages) = fields.get("messages").and_then(Raw::list) {
        let messages: Vec<_> =
            messages.into_iter().map(|raw| prompt_message(raw, revision)).collect();
        fields.set("messages", Raw::of(&messages));
    }
    fields.into_raw()
}

/// 2025-11-25 alone has an id for each visit to a URL.
pub fn question(mut params: Object) -> Object {
    if params.read("mode") == Some("url") && params.get("elicitationId").is_none() {
        params.push("elicitationId", Raw::of(&random_token()));
    }
    params
}

fn prompt_message(raw: Raw, revision: &str) -> Raw {
    let mut message = raw.object().unwrap_or_default();
    let Some(content) = message.get("content").cloned() else { return raw };
    message.set("content", block(content, revision));
    message.into_raw()
}

fn block(raw: Raw, revision: &str) -> Raw {
    let fields = raw.object().unwrap_or_default();
    let is_unknown = |(kind, since): &(&str, &str)| {
        revision < *since && fields.read::<&str>("type") == Some(kind)
    };
    match LATER_KINDS.into_iter().find(is_unknown) {
        Some(("audio", _)) => text("[A sound, which this client's revision of MCP cannot carry.]"),
        Some(_) => text(raw.as_str()),
        None => raw,
    }
}

fn text(words: &str) -> Raw {
    Object::of([("type", Raw::of("text")), ("text", Raw::of(words))]).into_raw()
}
