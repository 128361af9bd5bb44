//! What a dialect has to provide.

use std::collections::VecDeque;

use super::{Fault, chat, responses};
use crate::config::Dialect;
use crate::json::{Object, Raw, Text, Writer};
use crate::transcript::{
    CallIds, CallResult, ClientTool, Delta, Item, Prompt, ToolDefinition, ToolList, Turn,
};

/// More than any model makes, and few enough to search.
pub const MOST_CALLS: usize = 1000;

/// One question to the model.
pub struct Round<'a> {
    pub prompt: &'a Prompt,
    /// The conversation so far, and what this run has added to it.
    pub items: [&'a [Item]; 2],
    /// Who is being asked. See [`super::Route::maker`].
    pub maker: &'a str,
    pub our_tools: &'a ToolList,
}

/// An item, as the upstream that is being asked is to get it.
pub(super) enum Piece<'a> {
    /// To be translated, unless the dialect is Chat Completions.
    Message {
        raw: &'a Raw,
        is_result: bool,
    },
    Native(&'a [Raw]),
    Result(&'a CallResult),
}

impl Round<'_> {
    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        self.items.into_iter().flatten().map(|item| match item {
            Item::Turn(turn) if turn.maker == self.maker && !turn.native.is_empty() => {
                Piece::Native(&turn.native)
            }
            Item::Turn(turn) => Piece::Message { raw: &turn.plain, is_result: false },
            Item::Message(raw) => Piece::Message { raw, is_result: false },
            Item::ClientResult(raw) => Piece::Message { raw, is_result: true },
            Item::Result(result) => Piece::Result(result),
        })
    }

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

    /// The text of the last event, if adding it to the answer was all that the event did.
    fn take_only_text(&mut self) -> Option<Text> {
        None
    }

    /// Stands for an event like that one, with another text.
    fn read_only_text(&mut self, _: Text, _: &mut VecDeque<Delta>) {}

    /// The tool of a call that has begun since the last look, long before its arguments end.
    fn take_named(&mut self) -> Option<String>;

    /// Whether what was read makes a reply, if the stream says `[DONE]` now.
    fn can_end(&self) -> bool;

    fn finish(self: Box<Self>, ids: &mut CallIds) -> Turn;
}
