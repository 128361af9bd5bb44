//! What is remembered of a client that opens with `initialize`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use indexmap::IndexMap;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Messages;
use crate::config::random_token;
use crate::json::{Object, Raw};
use crate::mcp::LEGACY;
use crate::mcp::message::Outcome;
use crate::store::Stamp;
use crate::supervisor::Subscription;
use crate::sync::lock;

/// Most clients never end their session. One that has lost its own is told so, and opens another.
const MOST_SESSIONS: usize = 1024;

/// The least recently used comes first.
#[derive(Default)]
pub struct Sessions(Mutex<IndexMap<String, Arc<Session>>>);

pub struct Session {
    pub id: String,
    pub ended: CancellationToken,
    /// Over HTTP+SSE, the one stream that carries the answers to every request.
    pub outbox: OnceLock<mpsc::Sender<Messages>>,
    pub(super) number: i64,
    caller: String,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub revision: Option<&'static str>,
    pub is_initialized: bool,
    pub capabilities: Object,
    pub log_level: Option<Raw>,
    pub subscriptions: HashMap<String, Subscription>,
    /// Ends the stream that hears of changes.
    pub watcher: CancellationToken,
    /// Dropping one cancels the request with that id.
    requests: HashMap<String, oneshot::Sender<()>>,
    questions: HashMap<String, oneshot::Sender<Outcome>>,
}

impl Sessions {
    pub fn open(&self, caller: &str) -> Arc<Session> {
        let (session, mut sessions) = (Session::new(caller, random_token()), lock(&self.0));
        if sessions.len() >= MOST_SESSIONS {
            let unused = sessions.values().position(|session| Arc::strong_count(session) == 1);
            sessions.shift_remove_index(unused.unwrap_or(0)).inspect(|(_, old)| old.ended.cancel());
        }
        sessions.insert(session.id.clone(), session.clone());
        session
    }

    /// Another key's session is as good as unknown.
    pub fn find(&self, id: &str, caller: &str) -> Option<Arc<Session>> {
        let mut sessions = lock(&self.0);
        let (at, _, session) =
            sessions.get_full(id).filter(|(.., found)| found.caller == caller)?;
        let (session, last) = (session.clone(), sessions.len() - 1);
        sessions.move_index(at, last);
        Some(session)
    }

    pub fn end(&self, session: &Session) {
        lock(&self.0).shift_remove(&session.id);
        session.ended.cancel();
        session.state().requests.clear();
    }
}

impl Session {
    /// For one request that names no session, as from curl.
    pub fn passing(caller: &str) -> Arc<Self> {
        Self::new(caller, String::new())
    }

    fn new(caller: &str, id: String) -> Arc<Self> {
        Arc::new(Self {
            id,
            ended: CancellationToken::new(),
            outbox: OnceLock::new(),
            number: Stamp::unique().0,
            caller: caller.into(),
            state: Mutex::default(),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn revision(&self) -> &'static str {
        self.state().revision.unwrap_or(LEGACY[0])
    }

    /// Resolves when the client cancels the request.
    pub(super) fn begin(&self, id: &Raw) -> oneshot::Receiver<()> {
        let ((cancel, cancelled), mut state) = (oneshot::channel(), self.state());
        state.requests.retain(|_, request| !request.is_closed());
        // A client that uses one id twice must not cancel its first request by that.
        let twin = state.requests.insert(id.as_str().into(), cancel);
        state.requests.extend(twin.map(|twin| (random_token(), twin)));
        cancelled
    }

    pub(super) fn cancel(&self, id: &Raw) {
        self.state().requests.remove(id.as_str());
    }

    /// Gives the id under which to ask.
    pub(super) fn expect(&self, answer: oneshot::Sender<Outcome>) -> Raw {
        let (id, mut state) = (Raw::of(&random_token()), self.state());
        state.questions.retain(|_, question| !question.is_closed());
        state.questions.insert(id.as_str().into(), answer);
        id
    }

    pub(super) fn answered(&self, id: &Raw, outcome: Outcome) {
        if let Some(question) = self.state().questions.remove(id.as_str()) {
            let _ = question.send(outcome);
        }
    }
}
