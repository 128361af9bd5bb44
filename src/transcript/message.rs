//! Reading and writing Chat Completions messages, the form that every dialect can take.

use super::{Call, Message};
use crate::json::{Object, Raw, Text, Writer};

/// What a message says, whether as a string or in parts.
pub fn text_of(message: &Object) -> String {
    let parts = message.objects("content").filter_map(|part| part.text("text"));
    message
        .text("content")
        .into_iter()
        .chain(parts)
        .map(|text| text.decode())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Joins `prompt` to the first system message, because many templates refuse a second one.
pub fn with_system_prompt(messages: &mut Vec<Message>, prompt: &str) {
    let first = messages
        .first()
        .and_then(|first| first.chat.object())
        .filter(|first| matches!(first.read("role"), Some("system" | "developer")));
    let Some(mut first) = first else {
        return messages
            .insert(0, Raw::of(&serde_json::json!({"role": "system", "content": prompt})).into());
    };
    first.set("content", Raw::of(&format!("{prompt}\n\n{}", text_of(&first))));
    messages[0] = first.into_raw().into();
}

/// Providers refuse blank text beside calls, and null without them.
pub fn write_content(text: &Text, calls: &[Call], out: &mut Writer) {
    match !calls.is_empty() && text.is_blank() {
        true => out.field("content", &Raw::NULL),
        false => out.field("content", &text.clone().repaired()),
    }
}

pub fn write_calls(calls: &[Call], with_extras: bool, out: &mut Writer) {
    let write = |call: &Call, out: &mut Writer| {
        call.write_recorded(out);
        if with_extras {
            out.members(&call.extras);
        }
    };
    if !calls.is_empty() {
        out.key("tool_calls")
            .list(|out| calls.iter().for_each(|call| out.object(|out| write(call, out))));
    }
}
