//! What a client has sent in another API than Chat Completions. An upstream that speaks that API
//! gets the client's own bytes, and every other gets their meaning.

use super::Item;
use crate::json::{Object, Raw};
use crate::provider::Dialect;

/// One of the client's messages.
#[derive(Clone)]
pub struct Message {
    /// As Chat Completions would have it. Memory recognises a conversation by these.
    pub chat: Raw,
    pub retold: Option<Box<Retold>>,
}

#[derive(Clone, Default)]
pub struct Retold {
    /// What goes upstream in place of the message.
    pub items: Vec<Item>,
    /// How many of the first belong to the run before, which had waited for approval.
    pub resumed: usize,
    pub verdicts: Vec<Verdict>,
}

/// A client's answer to a request for approval.
#[derive(Clone)]
pub struct Verdict {
    pub request: String,
    pub approves: bool,
    pub reason: Option<String>,
}

#[derive(Clone)]
pub struct Foreign {
    pub api: Dialect,
    pub native: Vec<Raw>,
    /// `None` for what other APIs can do without.
    pub plain: Result<Option<Item>, Lost>,
}

/// The request apart from its messages.
pub struct ForeignPrompt {
    pub api: Dialect,
    pub options: Object,
    pub tools: Vec<Raw>,
    /// Whether the first message stands for a member of the request.
    pub has_instructions: bool,
    pub lost: Option<Lost>,
}

/// What has no counterpart in other APIs.
#[derive(Clone, Debug)]
pub struct Lost {
    pub param: String,
    pub why: String,
}

impl Message {
    pub fn verdicts(&self) -> &[Verdict] {
        self.retold.as_ref().map_or(&[], |retold| &retold.verdicts)
    }

    /// For when the run before has been recalled, and so holds them already.
    pub fn drop_resumed(&mut self) {
        self.retold
            .iter_mut()
            .for_each(|retold| _ = retold.items.drain(..std::mem::take(&mut retold.resumed)));
    }

    /// `plain` makes the item for a message that needs no retelling.
    pub fn add_to(&self, items: &mut Vec<Item>, plain: fn(Raw) -> Item) {
        match &self.retold {
            Some(retold) => items.extend_from_slice(&retold.items),
            None => items.push(plain(self.chat.clone())),
        }
    }
}

impl From<Raw> for Message {
    fn from(chat: Raw) -> Self {
        Self { chat, retold: None }
    }
}
