//! What a dialect has to provide.

use std::collections::VecDeque;

use super::{Fault, chat, responses};
use crate::config::Dialect;
use crate::json::{Object, Writer};
use crate::transcript::{
    ClientTool, Delta, Item, Prompt, ToolDefinition, ToolList, Transcript, Turn,
};

/// More than any model makes, and few enough to search.
pub const MOST_CALLS: usize = 1000;

/// One question to the model.
pub struct Round<'a> {
    pub prompt: &'a Prompt,
    pub items: &'a [Item],
    pub our_tools: &'a ToolList,
}

impl Round<'_> {
    /// Providers refuse an empty `tools`, and the options that depend on it.
    pub(super) fn has_tools(&self) -> bool {
        !self.prompt.tools.is_empty() || !self.our_tools.is_empty()
    }

    /// Ours come first, so that clients with different tools of their own share a cached prefix.
    pub(super) fn write_tools(
        &self,
        out: &mut Writer,
        dialect: Dialect,
        ours: fn(&ToolDefinition, &mut Writer),
        theirs: fn(&ClientTool, &mut Writer),
    ) {
        out.key("tools").list(|out| {
            out.splice(self.our_tools.encoded(dialect, ours));
            self.prompt.tools.iter().for_each(|tool| theirs(tool, out));
        });
    }
}

pub struct Codec {
    /// Below the base URL.
    pub path: &'static str,
    /// Writes the members of the request, apart from `model`.
    pub encode: fn(&Round, &mut Writer) -> Result<(), Fault>,
    pub decoder: fn() -> Box<dyn Decoder>,
}

pub fn codec(dialect: Dialect) -> &'static Codec {
    match dialect {
        Dialect::Chat => &chat::CODEC,
        Dialect::Responses => &responses::CODEC,
    }
}

#[derive(PartialEq)]
pub enum Reply {
    Unfinished,
    /// The model has finished, though its usage may follow.
    Finished,
    Over,
}

/// Assembles one round's reply. It does no I/O.
pub trait Decoder: Send {
    fn read_event(&mut self, event: Object, deltas: &mut VecDeque<Delta>) -> Result<Reply, Fault>;

    fn read_whole(&mut self, reply: Object, deltas: &mut VecDeque<Delta>) -> Result<(), Fault>;

    /// The tool of a call that has begun since the last look, long before its arguments end.
    fn take_named(&mut self) -> Option<String>;

    /// Whether what was read makes a reply, if the stream says `[DONE]` now.
    fn can_end(&self) -> bool;

    fn finish(self: Box<Self>, transcript: &mut Transcript) -> Turn;
}
