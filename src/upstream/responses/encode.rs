//! Writes a round as a Responses request.
//!
//! Invariant: the meaning is kept, or the request is refused by the name of what would be lost.

use super::input::Input;
use crate::json::{Object, Raw, Writer};
use crate::provider::Dialect;
use crate::transcript::{ClientTool, ToolChoice, ToolDefinition};
use crate::upstream::dialect::{Piece, asks_nothing};
use crate::upstream::{Fault, Round};

pub fn request(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    let original = round.prompt.in_terms_of(Dialect::Responses);
    let mut pieces = round.pieces(Dialect::Responses);
    match original {
        Some(original) => {
            round.options(&original.options).for_each(|(key, value)| out.field(key, value))
        }
        None => options(round, out)?,
    }
    if original.is_some_and(|original| original.has_instructions)
        && let Some(Piece::Message { raw, .. }) = pieces.next().transpose()?
    {
        out.optional("instructions", raw.object().unwrap_or_default().get("content"));
    }
    if round.has_tools() || original.is_some_and(|original| !original.tools.is_empty()) {
        out.key("tools").list(|out| {
            out.splice(&round.our_tools.encoded(Dialect::Responses, round.schema_rules, our_tool));
            match original {
                Some(original) => original.tools.iter().for_each(|tool| out.value(tool)),
                None => round.prompt.tools.iter().for_each(|tool| client_tool(tool, out)),
            }
        });
        tool_choice(&round.prompt.tool_choice, out);
    }
    let (mut input, mut written) = (Input::new(round.maker), Ok(()));
    out.key("input").list(|out| written = pieces.try_for_each(|piece| input.write(piece?, out)));
    written
}

fn options(round: &Round, out: &mut Writer) -> Result<(), Fault> {
    let given = &round.prompt.options;
    let (mut text, mut reasoning) =
        (Object::default(), given.object("reasoning").unwrap_or_default());
    for (key, value) in round.options(given).filter(|(_, value)| !value.is_null()) {
        match key {
            "max_tokens" | "max_completion_tokens" | "stream_options" | "reasoning" | "store" => {}
            _ if asks_nothing(key, value)? => {}
            "reasoning_effort" => reasoning.set("effort", value.clone()),
            "response_format" => text.push("format", flattened(value)),
            "verbosity" => text.push("verbosity", value.clone()),
            _ => out.field(key, value),
        }
    }
    out.optional(
        "max_output_tokens",
        given.get("max_completion_tokens").or(given.get("max_tokens")),
    );
    out.optional("text", Some(&text).filter(|text| !text.is_empty()));
    out.optional("reasoning", Some(&reasoning).filter(|reasoning| !reasoning.is_empty()));
    // Chat Completions stores nothing unless asked to; Responses stores unless told not to.
    out.field("store", &given.read("store").unwrap_or(false));
    Ok(())
}

/// `{"type": "x", "x": {…}}` becomes `{"type": "x", …}`, which is all that tells the two APIs'
/// tools, choices and formats apart.
fn flatten(nested: &Raw) -> Object {
    let mut flat = nested.object().unwrap_or_default();
    let kind: String = flat.read("type").unwrap_or_default();
    for (key, value) in flat.take(&kind).and_then(|inner| inner.object()).unwrap_or_default().iter()
    {
        flat.set(key, if key == "format" { flattened(value) } else { value.clone() });
    }
    flat
}

fn flattened(nested: &Raw) -> Raw {
    Writer::raw_object(|out| out.members(&flatten(nested)))
}

/// Left unsaid, `strict` is on here, and would make every optional argument required.
fn our_tool(tool: &ToolDefinition, out: &mut Writer) {
    out.object(|out| {
        out.field("type", "function");
        tool.write_members(out);
        out.field("strict", &false);
    });
}

fn client_tool(tool: &ClientTool, out: &mut Writer) {
    let mut flat = flatten(&tool.raw);
    if flat.read("type") == Some("function") {
        for (key, default) in
            [("strict", "false"), ("parameters", r#"{"type":"object","properties":{}}"#)]
        {
            if flat.get(key).is_none() {
                flat.set(key, Raw::literal(default));
            }
        }
    }
    out.value(&flat);
}

fn tool_choice(choice: &ToolChoice, out: &mut Writer) {
    match choice {
        ToolChoice::Unset => {}
        ToolChoice::Mode(mode) => out.field("tool_choice", mode.as_str()),
        ToolChoice::Named { raw, .. } => out.field("tool_choice", &flatten(raw)),
        ToolChoice::Among { mode, tools, .. } => out.key("tool_choice").object(|out| {
            out.field("type", "allowed_tools");
            out.field("mode", mode.as_str());
            out.key("tools").list(|out| {
                tools.list().iter().flatten().for_each(|tool| out.value(&flatten(tool)))
            });
        }),
    }
}
