//! What stands in for a long list of tools: an index of names, a search, and one tool that calls any.

use std::sync::Arc;

use super::shelf::{by_server, fair_share};
use super::{Entry, Shelf, Unresolved};
use crate::json::{Raw, Text};
use crate::transcript::{ToolDefinition, ToolList};
use crate::wording::count;

pub const SEARCH_TOOL: &str = "toolmux_search_tools";
pub const CALL_TOOL: &str = "toolmux_call_tool";
/// For the deferred list where no context is known. It names about 550 tools.
pub const DEFERRED_BYTES: usize = 13_000;

const SEARCH_DESCRIPTION: &str = "Gives the descriptions and parameters of tools, which you then \
    run with toolmux_call_tool. Pass `names` from the list below, or a `query` of keywords for one \
    step of the task. A server's name lists its tools. Servers and their tools:\n";
const SEARCH_PARAMETERS: Raw = Raw::literal(
    r#"{"type":"object","properties":{"query":{"type":"string"},"names":{"type":"array","items":{"type":"string"}}}}"#,
);
const CALL_DESCRIPTION: &str = "Runs a tool that toolmux_search_tools lists or has described.";
/// Without `additionalProperties`, a server that samples by grammar allows only `{}`.
const CALL_PARAMETERS: Raw = Raw::literal(
    r#"{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":true}},"required":["name","arguments"]}"#,
);

/// The two tools and `others`, with as much of an index as `bytes` leaves room for.
pub(super) fn list(
    tools: &[Arc<Entry>],
    others: Vec<Arc<ToolDefinition>>,
    bytes: usize,
) -> ToolList {
    let define = |name: &str, description: &str, parameters| {
        let description = Some(Text::new(description));
        Arc::new(ToolDefinition { name: name.into(), description, parameters })
    };
    let search =
        |index: &str| define(SEARCH_TOOL, &[SEARCH_DESCRIPTION, index].concat(), SEARCH_PARAMETERS);
    let mut list = vec![search(""), define(CALL_TOOL, CALL_DESCRIPTION, CALL_PARAMETERS)];
    list.extend(others);
    let taken: usize = list.iter().map(|tool| offered_bytes(tool)).sum();
    list[0] = search(&index(tools, bytes.saturating_sub(taken)));
    ToolList::new(list)
}

/// With the frame that a dialect puts around it.
pub(super) fn offered_bytes(tool: &ToolDefinition) -> usize {
    const FRAME_BYTES: usize = 76;
    let description = tool.description.as_ref().map_or(0, |text| text.escaped().len());
    tool.name.len() + description + tool.parameters.as_str().len() + FRAME_BYTES
}

/// A line for each server, within `bytes` once escaped. Every server comes before any tool does.
pub(super) fn index(tools: &[Arc<Entry>], bytes: usize) -> String {
    const OMISSION_BYTES: usize = "and 10000 more servers".len();
    let escaped_len = |line: &str| Text::new(line).escaped().len();
    let bare = |tools| line(tools, 0);
    let mut servers: Vec<_> = by_server(tools).collect();
    let whole: String = servers.iter().map(|tools| line(tools, usize::MAX)).collect();
    if escaped_len(&whole) <= bytes {
        return whole;
    }
    let (all, mut room) = (servers.len(), bytes.saturating_sub(OMISSION_BYTES));
    let fitting = servers.iter().map_while(|tools| {
        room = room.checked_sub(escaped_len(&bare(tools)))?;
        Some(())
    });
    let fitting = fitting.count();
    servers.truncate(fitting);
    if fitting < all {
        let lines: String = servers.into_iter().map(bare).collect();
        return format!("{lines}and {}", count(all - fitting, "more server"));
    }
    let wants = |tools: &[Arc<Entry>]| tools.iter().map(|entry| short_name(entry).len() + 2).sum();
    let share = fair_share(servers.iter().map(|tools| wants(tools)).collect(), room);
    // What is too little for one server's next name goes to the servers after it.
    let mut spare = 0;
    let lines = servers.iter().map(|tools| {
        spare += share.min(wants(tools));
        let text = line(tools, spare);
        spare = spare.saturating_sub(text.len().saturating_sub(bare(tools).len()));
        text
    });
    lines.collect()
}

/// `git: add, commit`, `git: add, +11` or `git (12)`, with the names that fit in `bytes`.
fn line(tools: &[Arc<Entry>], mut bytes: usize) -> String {
    let fitting = tools.iter().map(|entry| short_name(entry)).map_while(|name| {
        bytes = bytes.checked_sub(name.len() + 2)?;
        Some(name)
    });
    let (server, names) = (&tools[0].server.name, fitting.collect::<Vec<_>>());
    match tools.len() - names.len() {
        0 => format!("{server}: {}\n", names.join(", ")),
        all if names.is_empty() => format!("{server} ({all})\n"),
        more => format!("{server}: {}, +{more}\n", names.join(", ")),
    }
}

/// The server's own name for it, unless that could be read as more than a name.
fn short_name(entry: &Entry) -> &str {
    let name = &entry.tool.name;
    let is_plain = name.len() <= 64
        && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    if is_plain { name } else { &entry.definition.name }
}

/// Why a call of `toolmux_call_tool` stands for no call. Models read these.
#[derive(Debug, thiserror::Error)]
pub enum Miscall {
    #[error("{CALL_TOOL} takes the tool's `name` as a string, and its `arguments` as an object.")]
    Malformed,
    #[error("{0} Find tools with {SEARCH_TOOL}.")]
    Unresolved(#[from] Unresolved),
}

impl Shelf {
    /// What a call of `toolmux_call_tool` stands for, and its arguments there.
    pub fn unwrap_call(&self, call: &Raw) -> Result<(&Arc<Entry>, Raw), Miscall> {
        let (name, arguments) = wrapped_call(call).ok_or(Miscall::Malformed)?;
        Ok((self.resolve(&name)?, arguments))
    }
}

/// The name and the arguments in a call of `toolmux_call_tool`.
pub fn wrapped_call(call: &Raw) -> Option<(String, Raw)> {
    let mut call = call.object()?;
    let name = call.take("name")?.parse().ok()?;
    // Small models put the arguments in quotes, or beside the name.
    let arguments = match call.take("arguments") {
        Some(given) => match given.text() {
            Some(quoted) if quoted.is_empty() => Raw::EMPTY_OBJECT,
            Some(quoted) => Raw::checked(&quoted.decode().into()).ok()?,
            None => given,
        },
        None => call.into_raw(),
    };
    arguments.is_object().then_some((name, arguments))
}
