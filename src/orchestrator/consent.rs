//! Approval by the client: which calls it is asked about, and what its answer covers.
//!
//! Invariant: a client's yes never does more than the same key could do otherwise. It opens no
//! `deny`, and what the rules leave to the owner still waits for the owner.

use super::record::Question;
use crate::toolbox::{Answer, Entry};
use crate::transcript::Verdict;

/// For a client that takes requests for approval as items, rather than as words in the chat.
pub struct Vetting {
    /// The tools that it wants to be asked about, whatever the rules allow.
    pub wants: Box<dyn Fn(&Entry) -> bool + Send + Sync>,
    /// Whether its yes also answers an `ask` of the rules.
    pub speaks_for_owner: bool,
}

pub enum Answers {
    /// The user's message, which covers all that they were shown.
    Words(Answer),
    Items(Vec<Verdict>),
}

impl Answers {
    /// With the reason given, or `None` if the question was not about this call.
    pub fn about(&self, question: &Question, call_id: &str) -> Option<(Answer, Option<String>)> {
        let at = question.shown.iter().position(|(id, _)| id == call_id)?;
        let verdicts = match self {
            Self::Words(answer) => return Some((*answer, None)),
            Self::Items(verdicts) => verdicts,
        };
        let own =
            verdicts.iter().filter(|verdict| Some(&verdict.request) == question.requests.get(at));
        Some(match own.min_by_key(|verdict| verdict.approves) {
            Some(verdict) if verdict.approves => (Answer::Allow, None),
            refusal => (Answer::Deny, refusal.and_then(|verdict| verdict.reason.clone())),
        })
    }
}
