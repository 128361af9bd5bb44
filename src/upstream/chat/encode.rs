//! Writes a round as a Chat Completions request. What the client sent goes on as it came.

use crate::json::{Object, Raw, Writer};
use crate::provider::{CallIdForm, Dialect, Quirks, Usage};
use crate::transcript::{CallResult, ToolChoice, ToolDefinition};
use crate::upstream::{Fault, Round, dialect::Piece};

pub fn request(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    options(round, out);
    if round.has_tools() {
        // Ours come first, so that clients with different tools of their own share a cached prefix.
        out.key("tools").list(|out| {
            out.splice(&round.our_tools.encoded(Dialect::Chat, round.schema_rules, our_tool));
            round.prompt.tools.iter().for_each(|tool| out.value(&tool.raw));
        });
        tool_choice(&round.prompt.tool_choice, out);
    }
    let mut written = Ok(());
    out.key("messages").list(|out| written = messages(round, out));
    written
}

fn options(round: &Round, out: &mut Writer) {
    let (prompt, quirks) = (round.prompt, round.quirks);
    for (key, value) in round.options(&prompt.options) {
        match key {
            "stream_options" if quirks.usage != Usage::IfClientDoes => {}
            "max_tokens" if prompt.foreign.is_some() => out.field(&quirks.max_tokens_name, value),
            _ => match quirks.rename_options.get(key) {
                Some(name) if prompt.options.get(name).is_some() => {}
                name => out.field(name.map_or(key, String::as_str), value),
            },
        }
    }
    if quirks.usage == Usage::Ask && prompt.stream {
        let mut stream_options = prompt.options.object("stream_options").unwrap_or_default();
        stream_options.set("include_usage", Raw::literal("true"));
        out.field("stream_options", &stream_options);
    }
}

fn our_tool(tool: &ToolDefinition, out: &mut Writer) {
    out.object(|out| {
        out.field("type", "function");
        out.key("function").object(|out| tool.write_members(out));
    });
}

fn tool_choice(choice: &ToolChoice, out: &mut Writer) {
    match choice {
        ToolChoice::Unset => {}
        ToolChoice::Mode(mode) => out.field("tool_choice", mode.as_str()),
        ToolChoice::Named { raw, .. } => out.field("tool_choice", raw),
        ToolChoice::Among { mode, tools, .. } => out.key("tool_choice").object(|out| {
            out.field("type", "allowed_tools");
            out.key("allowed_tools").object(|out| {
                out.field("mode", mode.as_str());
                out.field("tools", tools);
            });
        }),
    }
}

/// A tool message holds only text, and nothing may come between two of them, so images follow.
fn messages(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    let mut with_images = Vec::new();
    for piece in round.pieces(Dialect::Chat) {
        let piece = piece?;
        if !matches!(piece, Piece::Result(_) | Piece::Message { is_result: true, .. }) {
            show_images(&mut with_images, out);
        }
        match piece {
            Piece::Message { raw, .. } => message(raw, round.quirks, out),
            Piece::Native(native) => native.iter().for_each(|raw| message(raw, round.quirks, out)),
            Piece::Result(result) => {
                out.object(|out| {
                    out.field("role", "tool");
                    let substitute = round.quirks.call_ids.substitute(&result.call_id);
                    out.field("tool_call_id", substitute.as_ref().unwrap_or(&result.call_id));
                    out.field("content", &result.text);
                });
                with_images.extend((!result.images.is_empty()).then_some(result));
            }
        }
    }
    show_images(&mut with_images, out);
    Ok(())
}

/// Copies a message, unless it holds something that this provider refuses.
fn message(raw: &Raw, quirks: &Quirks, out: &mut Writer) {
    let holds =
        |word: &str| memchr::memmem::find(raw.as_str().as_bytes(), word.as_bytes()).is_some();
    let may_need_ids = quirks.call_ids != CallIdForm::Any && holds("\"tool_call");
    if !may_need_ids && !quirks.drop_from_messages.iter().any(|key| holds(key)) {
        return out.value(raw);
    }
    let fitted = |mut holder: Object, key| {
        let substitute = holder.read::<String>(key).and_then(|id| quirks.call_ids.substitute(&id));
        substitute.iter().for_each(|id| holder.set(key, Raw::of(id)));
        holder
    };
    let mut message = fitted(raw.object().unwrap_or_default(), "tool_call_id");
    quirks.drop_from_messages.iter().for_each(|key| _ = message.take(key));
    let calls: Vec<_> = message.objects("tool_calls").map(|call| fitted(call, "id")).collect();
    if !calls.is_empty() {
        message.set("tool_calls", Raw::of(&calls));
    }
    out.value(&message);
}

fn show_images(results: &mut Vec<&CallResult>, out: &mut Writer) {
    if !results.is_empty() {
        out.object(|out| {
            out.field("role", "user");
            out.key("content").list(|out| results.drain(..).for_each(|result| images(result, out)));
        });
    }
}

fn images(result: &CallResult, out: &mut Writer) {
    for image in &result.images {
        out.object(|out| {
            out.field("type", "text");
            out.field(
                "text",
                &format!("An image from the result of tool call {}:", result.call_id),
            );
        });
        out.object(|out| {
            out.field("type", "image_url");
            out.key("image_url").object(|out| out.field("url", &image.url));
        });
    }
}
