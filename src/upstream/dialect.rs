//! What a dialect has to provide, and what it is given.

use std::collections::VecDeque;

use super::{Fault, anthropic, chat, responses};
use crate::json::{Object, Raw, Text};
use crate::provider::{Dialect, Quirks, SchemaRules};
use crate::transcript::{CallIds, CallResult, Delta, Item, Prompt, ToolList, Turn};

/// More than any model makes, and few enough to search.
pub const MOST_CALLS: usize = 1000;

/// Options that only Chat Completions has, each with the values that ask for nothing.
const CHAT_ONLY: [(&str, &[&str]); 14] = [
    ("audio", &[]),
    ("frequency_penalty", &["0", "0.0"]),
    ("function_call", &[]),
    ("functions", &["[]"]),
    ("logit_bias", &["{}"]),
    ("logprobs", &["false"]),
    ("modalities", &[r#"["text"]"#]),
    ("n", &["1"]),
    ("prediction", &[]),
    ("presence_penalty", &["0", "0.0"]),
    ("seed", &[]),
    ("stop", &["[]", r#""""#]),
    ("top_logprobs", &["0"]),
    ("web_search_options", &[]),
];

pub struct Codec {
    /// Below the base URL.
    pub path: &'static str,
    pub models_path: &'static str,
    /// Where the key goes, and what stands in front of it.
    pub key_header: (&'static str, &'static str),
    pub headers: &'static [(&'static str, &'static str)],
    /// Writes the members of the request, apart from `model`.
    pub encode: fn(&Round, &mut crate::json::Writer) -> Result<(), Fault>,
    /// Is told whether the client speaks this dialect too.
    pub decoder: fn(bool) -> Box<dyn Decoder>,
}

pub fn codec(dialect: Dialect) -> &'static Codec {
    match dialect {
        Dialect::Chat => &chat::CODEC,
        Dialect::Responses => &responses::CODEC,
        Dialect::Anthropic => &anthropic::CODEC,
    }
}

/// One question to the model.
pub struct Round<'a> {
    pub prompt: &'a Prompt,
    /// The conversation so far, and what this run has added to it.
    pub items: [&'a [Item]; 2],
    pub model: &'a str,
    /// Who is being asked. See [`super::Route::maker`].
    pub maker: &'a str,
    pub quirks: &'a Quirks,
    pub schema_rules: &'a SchemaRules,
    pub our_tools: &'a ToolList,
    /// Those that earlier rounds had, and this one may not call.
    pub withheld: &'a ToolList,
    /// Whether a JSON format has to wait for a round without tools.
    pub defers_format: bool,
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
    pub(super) fn pieces(
        &self,
        dialect: Dialect,
    ) -> impl Iterator<Item = Result<Piece<'_>, Fault>> {
        self.items.into_iter().flatten().filter_map(move |item| self.piece(item, dialect))
    }

    fn piece<'a>(&self, item: &'a Item, dialect: Dialect) -> Option<Result<Piece<'a>, Fault>> {
        Some(Ok(match item {
            Item::Turn(turn) if turn.maker == self.maker && !turn.native.is_empty() => {
                Piece::Native(&turn.native)
            }
            Item::Turn(turn) => Piece::Message { raw: &turn.plain, is_result: false },
            Item::Message(raw) => Piece::Message { raw, is_result: false },
            Item::ClientResult(raw) => Piece::Message { raw, is_result: true },
            Item::Result(result) => Piece::Result(result),
            Item::Foreign(foreign) if foreign.api == dialect => Piece::Native(&foreign.native),
            Item::Foreign(foreign) => match &foreign.plain {
                Ok(plain) => return self.piece(plain.as_ref()?, dialect),
                Err(lost) => return Some(Err(lost.clone().into())),
            },
        }))
    }

    /// Those of `given` that this round can take.
    pub(super) fn options<'a>(
        &self,
        given: &'a Object,
    ) -> impl Iterator<Item = (&'a str, &'a Raw)> {
        given.iter().filter(|(key, _)| match *key {
            "parallel_tool_calls" => self.has_tools(),
            "response_format" | "text" => !self.defers_format,
            key => !self.quirks.drop_options.iter().any(|dropped| dropped == key),
        })
    }

    /// Providers refuse an empty `tools`, and the options that depend on it.
    pub(super) fn has_tools(&self) -> bool {
        !self.prompt.tools.is_empty() || !self.our_tools.is_empty()
    }
}

/// Whether another dialect can just leave this option out. Fails if it would lose something.
pub fn asks_nothing(key: &str, value: &Raw) -> Result<bool, Fault> {
    let Some((_, neutral)) = CHAT_ONLY.iter().find(|(name, _)| *name == key) else {
        return Ok(false);
    };
    let spelled: String = value.as_str().split_whitespace().collect();
    neutral.contains(&spelled.as_str()).then_some(true).ok_or_else(|| Fault::no_such_option(key))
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
