//! A server's way to the client whose request it is working on.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::Visit;
use crate::json::{Object, Raw};
use crate::mcp::message::{INTERNAL_ERROR, INVALID_PARAMS, Message, Outcome, meta};
use crate::mcp::{Asker, ClientTraits, Presence, Question, RpcError};
use crate::store::Stamp;

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// A client that reads slower than its server reports loses some progress.
const BACKLOG: usize = 512;

pub struct Line {
    traits: ClientTraits,
    said: mpsc::Sender<Said>,
}

pub enum Said {
    Note(String, Object),
    Question(Question, oneshot::Sender<Outcome>),
}

/// Which notes one request wants.
pub struct Interests {
    progress_token: Option<Raw>,
    /// The lowest rank of the log messages, if it wants any.
    least_log_rank: Option<usize>,
}

impl Line {
    pub fn new(traits: ClientTraits) -> (Self, mpsc::Receiver<Said>) {
        let (said, heard) = mpsc::channel(BACKLOG);
        (Self { traits, said }, heard)
    }
}

impl Asker for Line {
    fn traits(&self) -> &ClientTraits {
        &self.traits
    }

    fn note(&self, method: &str, params: Object) {
        let _ = self.said.try_send(Said::Note(method.into(), params));
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let (answer, answered) = oneshot::channel();
            let _ = self.said.send(Said::Question(question, answer)).await;
            answered.await.unwrap_or(Err(RpcError::new(INTERNAL_ERROR, "The client went away.")))
        })
    }
}

impl Interests {
    pub fn new(traits: &ClientTraits, meta: &Object) -> Self {
        let asked = traits.log_level.as_ref().and_then(|level| log_rank(level).ok());
        Self {
            progress_token: meta.get("progressToken").cloned(),
            least_log_rank: asked.or((!traits.is_modern).then_some(0)),
        }
    }

    /// Progress under the client's own token, and log messages from its level up.
    pub fn filter(&self, method: String, mut params: Object) -> Option<Message> {
        if method == "notifications/progress" {
            params.set("progressToken", self.progress_token.clone()?);
        } else {
            let rank = params.get("level").and_then(|level| log_rank(level).ok());
            (rank.unwrap_or(0) >= self.least_log_rank?).then_some(())?;
        }
        Some(Message::Notification { method, params })
    }
}

pub fn log_rank(level: &Raw) -> Result<usize, RpcError> {
    LOG_LEVELS.iter().position(|known| level.parse().ok() == Some(*known)).ok_or_else(|| {
        RpcError::new(
            INVALID_PARAMS,
            format!("The log level is none of {}.", LOG_LEVELS.join(", ")),
        )
    })
}

pub fn traits(visit: &Visit, meta: &Object, presence: Option<Arc<Presence>>) -> ClientTraits {
    let wants_progress = meta.get("progressToken").is_some();
    match &visit.session {
        Some(session) => {
            let state = session.state();
            ClientTraits {
                id: session.number,
                capabilities: state.capabilities.clone(),
                log_level: state.log_level.clone(),
                wants_progress,
                is_modern: false,
                presence,
            }
        }
        None => ClientTraits {
            id: Stamp::unique().0,
            capabilities: meta.object(meta::CAPABILITIES).unwrap_or_default(),
            log_level: meta.get(meta::LOG_LEVEL).cloned(),
            wants_progress,
            is_modern: true,
            presence,
        },
    }
}
