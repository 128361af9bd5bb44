//! What a conversation is made of, whichever API it came from or goes to.
//!
//! Invariant: an item is a small typed head plus the bytes that its maker wrote. An encoder
//! copies the bytes of its own dialect and translates the rest.

mod call;
mod prompt;
mod tools;

use std::collections::HashSet;

use memchr::memmem;

pub use call::{Call, CallDraft, CallResult, Image};
pub use prompt::{ClientTool, Mode, Prompt, ToolChoice};
pub use tools::{ToolDefinition, ToolList};

use crate::json::{Object, Raw, Text};

pub struct Transcript {
    pub items: Vec<Item>,
    /// The call ids given out since the client's last message.
    call_ids: HashSet<String>,
}

pub enum Item {
    /// A Chat Completions message, as the client sent it.
    Message(Raw),
    /// What the model said in a round, in the upstream's dialect, with its reasoning and whatever
    /// else the upstream will want back.
    Turn(Vec<Raw>),
    /// The answers to a turn's calls, in the order of the calls.
    Results(Vec<CallResult>),
}

/// A piece of the model's output, on its way to the client.
#[derive(Clone, Debug)]
pub enum Delta {
    Text {
        text: Text,
        logprobs: Option<Raw>,
    },
    Refusal(Text),
    /// `field` is the name that the upstream gave it, which is the one its clients look for.
    Reasoning {
        field: &'static str,
        text: Text,
    },
    Audio(Raw),
}

/// One round of the model's output, complete.
pub struct Turn {
    pub text: Text,
    pub calls: Vec<Call>,
    /// For [`Item::Turn`].
    pub native: Vec<Raw>,
    /// In the words of Chat Completions.
    pub finish_reason: String,
    pub usage: Option<Raw>,
    /// Members of the message and of the reply that we have no use for, but the client may.
    pub message_extras: Object,
    pub reply_extras: Object,
}

impl Transcript {
    pub fn new(messages: Vec<Raw>) -> Self {
        Self { items: messages.into_iter().map(Item::Message).collect(), call_ids: HashSet::new() }
    }

    /// The model's own id if it is fit to use and new to this transcript, else a fresh one.
    pub fn claim_call_id(&mut self, proposed: &str) -> String {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        let mut id = proposed.to_owned();
        while id.is_empty() || !id.bytes().all(is_plain) || self.holds_call_id(&id) {
            // Nine letters or digits is the one form that every provider takes.
            id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        }
        self.call_ids.insert(id.clone());
        id
    }

    /// A search of the client's bytes spares parsing them; a false match only costs a new id.
    fn holds_call_id(&self, id: &str) -> bool {
        let quoted = format!("\"{id}\"");
        let finder = memmem::Finder::new(&quoted);
        let holds = |item: &Item| matches!(item, Item::Message(raw) if finder.find(raw.as_str().as_bytes()).is_some());
        self.call_ids.contains(id) || self.items.iter().any(holds)
    }

    /// Leaves only a note where a tool's image was, and says whether there was any.
    pub fn drop_images(&mut self) -> bool {
        let results = self.items.iter_mut().flat_map(|item| match item {
            Item::Results(results) => results.as_mut_slice(),
            Item::Message(_) | Item::Turn(_) => &mut [],
        });
        results.map(CallResult::drop_images).filter(|&dropped| dropped).count() > 0
    }
}
