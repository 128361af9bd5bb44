//! Writes a round as a Chat Completions request. What the client sent goes on as it came.

use crate::config::Dialect;
use crate::json::Writer;
use crate::transcript::{CallResult, Item, ToolChoice, ToolDefinition};
use crate::upstream::{Fault, Round};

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
    out.key("messages").list(|out| {
        for item in round.items {
            match item {
                Item::Message(message) => out.value(message),
                Item::Turn(native) => native.iter().for_each(|message| out.value(message)),
                Item::Results(all) => results(all, out),
            }
        }
    });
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
fn results(results: &[CallResult], out: &mut Writer) {
    for result in results {
        out.object(|out| {
            out.field("role", "tool");
            out.field("tool_call_id", &result.call_id);
            out.field("content", &result.text);
        });
    }
    if results.iter().any(|result| !result.images.is_empty()) {
        out.object(|out| {
            out.field("role", "user");
            out.key("content").list(|out| results.iter().for_each(|result| images(result, out)));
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
