//! The items that we write ourselves, and the usage.

use std::sync::Arc;

use serde_json::json;

use crate::json::{Object, Raw, Text, Writer};
use crate::orchestrator::{CallHead, CallStatus};
use crate::toolbox::Entry;
use crate::transcript::Call;

/// The `server_label` of the tools that are toolmux's own.
pub const OUR_LABEL: &str = "toolmux";

/// How the id of a call begins that an earlier response had made.
pub const RESUMED: &str = "mcpa";

pub struct ToolListing {
    pub label: String,
    pub entries: Vec<Arc<Entry>>,
    pub is_down: bool,
}

pub fn our_id(prefix: &str, unique: impl std::fmt::Display) -> String {
    format!("{prefix}_tmx{unique}")
}

pub fn is_our_id(id: &str) -> bool {
    id.split_once('_').is_some_and(|(_, rest)| rest.starts_with("tmx"))
}

pub fn head(kind: &'static str, id: &str) -> Object {
    Object::of([("type", Raw::of(kind)), ("id", Raw::of(id))])
}

pub fn tool_listing(id: &str, ToolListing { label, entries, is_down }: &ToolListing) -> Object {
    let tools = entries.iter().map(|entry| {
        Writer::raw_object(|out| {
            out.field("name", &entry.tool.name);
            out.optional("description", entry.tool.description.as_ref());
            out.field("input_schema", &entry.definition.parameters.on_one_line());
            out.key("annotations").object(|out| out.field("read_only", &entry.tool.read_only));
        })
    });
    let mut item = head("mcp_list_tools", id);
    item.push("server_label", Raw::of(label));
    item.push("tools", Writer::raw_list(&tools.collect::<Vec<_>>()));
    item.push(
        "error",
        Raw::of(&is_down.then_some("The server is not ready; `toolmux list` says why.")),
    );
    item
}

/// An `mcp_call` or an `mcp_approval_request`.
pub fn about_call(kind: &'static str, id: &str, call: &CallHead) -> Object {
    let mut item = head(kind, id);
    item.push("server_label", Raw::of(call.server.as_deref().unwrap_or(OUR_LABEL)));
    item.push("name", Raw::of(call.tool.as_ref().unwrap_or(&call.name)));
    item.push(
        "arguments",
        Raw::of(if call.arguments.is_object() { call.arguments.as_str() } else { "{}" }),
    );
    item
}

pub fn end_call(item: &mut Object, status: CallStatus, result: &Text) {
    let (status, output, error) = match status {
        CallStatus::Ok => ("completed", result.raw().clone(), Raw::NULL),
        _ => {
            let error = json!({"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": result}]});
            ("failed", Raw::NULL, Raw::of(&error))
        }
    };
    item.set("status", Raw::of(status));
    item.set("output", output);
    item.set("error", error);
}

/// Without its input, which is streamed.
pub fn client_call(id: &str, call: &Call) -> Object {
    let mut item = head(if call.is_custom { "custom_tool_call" } else { "function_call" }, id);
    item.push("call_id", Raw::of(&call.id));
    item.push("name", Raw::of(&call.name));
    item.push(call.chat_keys().1, Text::EMPTY.raw().clone());
    item.push("status", Raw::of("in_progress"));
    let passed = call.extras.iter().filter(|(key, _)| ["namespace", "caller"].contains(key));
    passed.for_each(|(key, value)| item.push(key, value.clone()));
    item
}

pub fn usage(chat: &Raw) -> Raw {
    let chat = chat.object().unwrap_or_default();
    let (read, written) = (
        chat.object("prompt_tokens_details").unwrap_or_default(),
        chat.object("completion_tokens_details").unwrap_or_default(),
    );
    let count = |counts: &Object, key| counts.read::<u64>(key).unwrap_or(0);
    let (input, output) = (count(&chat, "prompt_tokens"), count(&chat, "completion_tokens"));
    let cached = count(&read, "cached_tokens").max(count(&chat, "prompt_cache_hit_tokens"));
    Writer::raw_object(|out| {
        out.field("input_tokens", &input);
        out.key("input_tokens_details").object(|out| {
            out.field("cached_tokens", &cached);
            out.field("cache_write_tokens", &count(&read, "cache_write_tokens"));
        });
        out.field("output_tokens", &output);
        out.key("output_tokens_details")
            .object(|out| out.field("reasoning_tokens", &count(&written, "reasoning_tokens")));
        out.field("total_tokens", &count(&chat, "total_tokens").max(input.saturating_add(output)));
    })
}
