//! The way back to whoever made a call, for what a server says or asks while it works.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;

use super::message::Outcome;
use crate::json::{Object, Raw};

pub trait Asker: Send + Sync {
    fn traits(&self) -> &ClientTraits;

    /// Progress, or a log message.
    fn note(&self, method: &str, params: Object);

    fn ask(&self, question: Question) -> BoxFuture<'_, Outcome>;
}

/// What the caller can do and wants to hear.
#[derive(Clone, Default)]
pub struct ClientTraits {
    /// Equal for calls that are known to come from one client.
    pub id: i64,
    pub capabilities: Object,
    pub wants_progress: bool,
    pub log_level: Option<Raw>,
    /// It can be handed a modern server's `input_required` as it is.
    pub is_modern: bool,
    pub presence: Option<Arc<Presence>>,
}

/// Whether an MCP client has gone off with a question, from which a modern one need not come back.
pub struct Presence {
    key: String,
    is_away: AtomicBool,
}

impl Presence {
    pub fn new(key: &str) -> Arc<Self> {
        Arc::new(Self { key: key.into(), is_away: false.into() })
    }

    pub fn set_away(&self, is_away: bool) {
        self.is_away.store(is_away, Ordering::Relaxed);
    }

    /// Its call is stuck on its own question, so a new one is taken to be about the other's.
    /// That is a guess, which is why it never crosses from one key to another.
    pub(super) fn gives_way_to(&self, other: &Self) -> bool {
        self.is_away.load(Ordering::Relaxed)
            && !other.is_away.load(Ordering::Relaxed)
            && self.key == other.key
    }
}

#[derive(Clone)]
pub struct Question {
    pub method: String,
    pub params: Object,
    /// False if an older stdio server asked while several clients had calls in flight: it does
    /// not say which call is asking.
    pub is_for_this_call: bool,
}

impl Question {
    pub const ELICITATION: &str = "elicitation/create";
}

impl ClientTraits {
    pub fn can_answer(&self, question: &Question) -> bool {
        let has = |capability| self.capabilities.object(capability);
        question.is_for_this_call
            && match question.method.as_str() {
                // An empty capability means forms alone.
                Question::ELICITATION => {
                    has("elicitation").is_some_and(|modes| match question.params.read("mode") {
                        Some("url") => modes.get("url").is_some(),
                        _ => modes.is_empty() || modes.get("form").is_some(),
                    })
                }
                "sampling/createMessage" => has("sampling").is_some_and(|sampling| {
                    question.params.get("tools").is_none() || sampling.get("tools").is_some()
                }),
                "roots/list" => has("roots").is_some(),
                _ => false,
            }
    }
}
