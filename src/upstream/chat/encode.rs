//! Writes a round as a Chat Completions request. What the client sent goes on as it came.

use crate::config::Dialect;
use crate::json::Writer;
use crate::transcript::{CallResult, ToolChoice, ToolDefinition};
use crate::upstream::{Fault, Round, dialect::Piece};

pub fn request(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    for (key, value) in round.prompt.options.iter() {
        if key != "parallel_tool_calls" || round.has_tools() {
            out.field(key, value);
        }
    }
    if round.has_tools() {
        round.write_tools(out, Dialect::Chat, our_tool, |tool, out| out.value(&tool.raw));
        tool_choice(&round.prompt.tool_choice, out);
    }
    out.key("messages").list(|out| messages(round, out));
    Ok(())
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
fn messages(round: &Round, out: &mut Writer) {
    let mut with_images = Vec::new();
    for piece in round.pieces() {
        if !matches!(piece, Piece::Result(_) | Piece::Message { is_result: true, .. }) {
            show_images(&mut with_images, out);
        }
        match piece {
            Piece::Message { raw, .. } => out.value(raw),
            Piece::Native(native) => native.iter().for_each(|message| out.value(message)),
            Piece::Result(result) => {
                out.object(|out| {
                    out.field("role", "tool");
                    out.field("tool_call_id", &result.call_id);
                    out.field("content", &result.text);
                });
                with_images.extend((!result.images.is_empty()).then_some(result));
            }
        }
    }
    show_images(&mut with_images, out);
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
