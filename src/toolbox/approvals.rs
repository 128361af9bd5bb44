//! The calls that wait for a person.
//!
//! Invariant: the first answer settles a question, and a question leaves with its request.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Caller, Entry, Toolbox};
use crate::json::Raw;
use crate::store::StoreError;
use crate::sync::lock;

const MOST_WAITING: usize = 1000;
/// How long a question waits when nobody is watching, and how long a look counts as watching.
pub const UNWATCHED_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Approvals {
    state: Mutex<State>,
    questions_changed: watch::Sender<()>,
    /// The same news, for those who do not count as watching.
    followed: watch::Sender<()>,
    grounds_changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    waiting: IndexMap<String, Waiting>,
    last_look: Option<Instant>,
}

struct Waiting {
    approval: Approval,
    is_shown: bool,
    entry: Arc<Entry>,
    caller: Arc<Caller>,
    answer: oneshot::Sender<(Answer, Form)>,
}

/// A call that waits for a person.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Approval {
    pub id: String,
    /// The tool, as rules spell it.
    pub tool: String,
    pub server: String,
    /// The name of the key whose request made the call.
    pub caller: String,
    /// The run of the model that made the call: its completion's id, after `chatcmpl-`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Exactly what the server would get.
    #[schema(value_type = Object)]
    pub arguments: Raw,
    /// If this is there, the call is running, and its server asks this. `allow` accepts, and `deny` declines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Elicitation>,
    /// If the caller's `always` for this tool has lapsed: a unified diff from the definition that
    /// was approved to the present one. It is the server's text, with control characters spelled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Elicitation {
    pub message: String,
    /// The JSON Schema of the form to fill in.
    #[schema(value_type = Option<Object>)]
    pub schema: Option<Raw>,
    /// Or the page to visit.
    pub url: Option<String>,
}

/// What a person has filled in.
pub type Form = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Allow,
    /// This call and later calls of the tool, for as long as its definition stays the same.
    Always,
    Deny,
}

impl Approvals {
    /// The open questions. Asking counts as watching.
    pub fn look(&self) -> Vec<Approval> {
        lock(&self.state).last_look = Some(Instant::now());
        self.waiting()
    }

    /// Oldest first.
    pub fn waiting(&self) -> Vec<Approval> {
        lock(&self.state).waiting.values().map(|waiting| waiting.approval.clone()).collect()
    }

    pub fn is_waiting(&self, id: &str) -> bool {
        lock(&self.state).waiting.contains_key(id)
    }

    /// Signals when a question comes or goes. While the value is held, somebody is watching.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.questions_changed.subscribe()
    }

    /// Like [`Self::watch`], for one who may reach nobody, and so does not count as watching.
    pub fn follow(&self) -> watch::Receiver<()> {
        self.followed.subscribe()
    }

    /// This one question has been put before a person, which counts as watching it.
    pub fn note_shown(&self, id: &str) {
        if let Some(waiting) = lock(&self.state).waiting.get_mut(id) {
            waiting.is_shown = true;
        }
    }

    fn announce(&self) {
        self.questions_changed.send_replace(());
        self.followed.send_replace(());
    }

    /// `None` when too many questions are open.
    pub(super) fn ask(
        &self,
        entry: &Arc<Entry>,
        arguments: &Raw,
        caller: &Arc<Caller>,
        question: Option<Elicitation>,
        changed: Option<String>,
    ) -> Option<Question<'_>> {
        let mut state = lock(&self.state);
        if state.waiting.len() >= MOST_WAITING {
            return None;
        }
        let id = std::iter::repeat_with(|| format!("{:08x}", fastrand::u32(..)))
            .find(|id| !state.waiting.contains_key(id))?;
        let (tool, server) = (entry.rule_name.clone(), entry.server.name.clone());
        let approval = Approval {
            id: id.clone(),
            tool,
            server,
            caller: caller.name.clone(),
            run: caller.run.map(|run| run.to_string()),
            arguments: arguments.clone(),
            question,
            changed,
        };
        let (sender, answer) = oneshot::channel();
        state.waiting.insert(
            id.clone(),
            Waiting {
                approval,
                is_shown: false,
                entry: entry.clone(),
                caller: caller.clone(),
                answer: sender,
            },
        );
        drop(state);
        self.announce();
        Some(Question {
            approvals: self,
            is_patient: caller.is_patient,
            id,
            asked_at: Instant::now(),
            answer,
            grounds: self.grounds_changed.subscribe(),
        })
    }

    /// Has every waiting call judged again, because a rule or a grant may now settle it.
    pub(super) fn reconsider(&self) {
        self.grounds_changed.send_replace(());
    }

    fn withdraw(&self, id: &str) -> Option<Waiting> {
        let waiting = lock(&self.state).waiting.shift_remove(id)?;
        self.announce();
        Some(waiting)
    }
}

impl Toolbox {
    /// False if there is no such question, or not any more. An `always` that cannot be stored
    /// still lets this one call through.
    pub async fn answer(&self, id: &str, answer: Answer, form: Form) -> Result<bool, StoreError> {
        let Some(waiting) = self.approvals.withdraw(id) else { return Ok(false) };
        let was_heard = waiting.answer.send((answer, form)).is_ok();
        if answer == Answer::Always && waiting.approval.question.is_none() {
            self.grant(&waiting.caller, &waiting.entry).await?;
        }
        Ok(was_heard)
    }
}

pub(super) struct Question<'a> {
    approvals: &'a Approvals,
    is_patient: bool,
    pub id: String,
    pub asked_at: Instant,
    pub answer: oneshot::Receiver<(Answer, Form)>,
    pub grounds: watch::Receiver<()>,
}

impl Question<'_> {
    pub fn is_watched(&self) -> bool {
        let state = lock(&self.approvals.state);
        self.is_patient
            || state.waiting.get(&self.id).is_some_and(|waiting| waiting.is_shown)
            || self.approvals.questions_changed.receiver_count() > 0
            || state.last_look.is_some_and(|look| look + UNWATCHED_WAIT > self.asked_at)
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        self.approvals.withdraw(&self.id);
    }
}
