//! What a conversation is made of, whichever API it came from or goes to.
//!
//! Invariant: an item is a small typed head plus the bytes that its maker wrote. They go back
//! whole only to that maker; everybody else gets the plain meaning.

mod call;
mod foreign;
mod message;
mod prompt;
mod tools;

use serde::Deserialize;

pub use call::{Call, CallDraft, CallIds, CallResult, Image};
pub use foreign::{Foreign, ForeignPrompt, Lost, Message, Retold, Verdict};
pub use message::{text_of, with_system_prompt, write_calls, write_content};
pub use prompt::{ClientTool, Mode, Prompt, ToolChoice};
pub use tools::{ToolDefinition, ToolList};

use crate::json::{Encode, Object, Raw, Text, Writer, encode_struct};

/// Stored runs are made of these, so a change here needs a migration.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    /// A Chat Completions message, as the client sent it.
    Message(Raw),
    /// What a model said in one round.
    Turn(Spoken),
    /// Our answer to one of its calls. A turn's answers follow it in the order of its calls.
    Result(CallResult),
    /// The client's answer to one, as a Chat Completions message.
    ClientResult(Raw),
    /// What a client sent in another API.
    #[serde(skip)]
    Foreign(Box<Foreign>),
}

#[derive(Clone, Deserialize)]
pub struct Spoken {
    /// The upstream, dialect and model.
    pub maker: String,
    /// In the maker's dialect, with its reasoning and whatever else it will want back.
    pub native: Vec<Raw>,
    /// The text and the calls alone, as a Chat Completions message.
    pub plain: Raw,
    pub call_ids: Vec<String>,
}

impl Encode for Item {
    fn encode(&self, out: &mut Writer) {
        out.object(|out| match self {
            Self::Message(raw) => out.field("message", raw),
            Self::Turn(turn) => out.field("turn", turn),
            Self::Result(result) => out.field("result", result),
            Self::ClientResult(raw) => out.field("client_result", raw),
            Self::Foreign(_) => unreachable!("a run keeps only what it has added itself"),
        });
    }
}

encode_struct!(Spoken { maker, native, plain, call_ids });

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
    /// Only where the client and the upstream speak the same API, and it has more than these.
    Native(Native),
}

#[derive(Clone, Debug)]
pub enum Native {
    /// An item of the output. The text of a message follows as ordinary deltas.
    Begun(Object),
    /// Any other event about an item.
    Event(Object),
    Done(Object),
}

impl Item {
    /// Leaves only a note where a tool's image was, and says whether there was any.
    pub fn drop_images(&mut self) -> bool {
        match self {
            Self::Result(result) => result.drop_images(),
            Self::Foreign(foreign) => foreign.plain.iter_mut().flatten().any(Self::drop_images),
            _ => false,
        }
    }
}

impl Delta {
    pub fn text(text: Text) -> Self {
        Self::Text { text, logprobs: None }
    }

    /// Under the name that most clients know.
    pub fn reasoning(text: Text) -> Self {
        Self::Reasoning { field: "reasoning_content", text }
    }
}

/// One round of the model's output, complete.
pub struct Turn {
    pub text: Text,
    pub calls: Vec<Call>,
    /// For [`Spoken`].
    pub native: Vec<Raw>,
    /// In the words of Chat Completions.
    pub finish_reason: String,
    pub usage: Option<Raw>,
    /// Members of the message and of the reply that we have no use for, but the client may.
    pub message_extras: Object,
    pub reply_extras: Object,
    /// Whether it holds a call of one of the provider's own tools that the client has to run.
    pub awaits_client: bool,
}

impl Turn {
    pub fn new(finish_reason: &str) -> Self {
        Self {
            text: Text::EMPTY,
            calls: Vec::new(),
            native: Vec::new(),
            finish_reason: finish_reason.into(),
            usage: None,
            message_extras: Object::default(),
            reply_extras: Object::default(),
            awaits_client: false,
        }
    }
}

impl Spoken {
    pub fn new(maker: String, native: Vec<Raw>, text: &Text, calls: &[Call]) -> Self {
        let plain = Writer::raw_object(|out| {
            out.field("role", "assistant");
            write_content(text, calls, out);
            write_calls(calls, false, out);
        });
        Self { maker, native, plain, call_ids: calls.iter().map(|call| call.id.clone()).collect() }
    }
}
