//! Approval by the client: which calls it is asked about, and what its answer covers.
//!
//! Invariant: a client's yes never does more than the same key could do otherwise. It opens no
//! `deny`, and what the rules leave to the owner still waits for the owner.

use std::time::Duration;

use super::calls::{Batch, Failure};
use super::lanes::{Permits, Petitions};
use super::question;
use super::record::{Ending, OpenCall, Question, Stage};
use crate::config::{Approver, random_token};
use crate::json::{Text, TextBuf};
use crate::store::{DAY, Stamp};
use crate::toolbox::{Admission, Answer, Denial, Entry, Petition};
use crate::transcript::{CallResult, Verdict};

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

impl Batch<'_> {
    pub(super) fn is_for_client(&self, entry: &Entry, needs_person: bool) -> bool {
        needs_person && self.policy.approver == Approver::Chat
            || self.policy.vetting.as_ref().is_some_and(|vetting| (vetting.wants)(entry))
    }

    /// An answer covers the calls that were shown, as they were shown. Gives those that may run, and
    /// those that are left to the owner.
    pub(super) async fn apply(
        &mut self,
        answers: &Answers,
        permits: Permits,
        petitions: Petitions,
    ) -> (Permits, Petitions) {
        let speaks_for_owner = matches!(answers, Answers::Words(_))
            || self.policy.approver == Approver::Chat
            || self.policy.vetting.as_ref().is_some_and(|vetting| vetting.speaks_for_owner);
        let admissions =
            permits.into_iter().map(|(at, permit)| (at, Admission::Granted(permit))).chain(
                petitions.into_iter().map(|(at, petition)| (at, Admission::NeedsPerson(petition))),
            );
        let (mut permits, mut petitions) = (Vec::new(), Vec::new());
        for (at, admission) in admissions {
            let (id, question) =
                (&self.kept.record.open[at].call.id, self.kept.record.question.as_ref());
            let is_as_shown = |petition| {
                question.is_some_and(|question| {
                    question.shown.contains(&(id.clone(), question::subject(petition)))
                })
            };
            match (question.and_then(|question| answers.about(question, id)), admission) {
                // A no stands even if a rule or a grant has come since the question.
                (Some((Answer::Deny, reason)), admission) => {
                    let denial = into_petition(admission).refused(Denial::ByPerson);
                    self.settle(
                        at,
                        Err(reason.map_or(denial.into(), Failure::Declined)),
                        Duration::ZERO,
                    );
                }
                (_, Admission::Granted(permit)) => permits.push((at, permit)),
                (Some((answer, _)), Admission::NeedsPerson(petition))
                    if speaks_for_owner && is_as_shown(&petition) =>
                {
                    if answer == Answer::Always
                        && let Err(error) = self.toolbox.grant(self.caller, &petition.entry).await
                    {
                        tracing::error!("allowed this call only: {error}");
                    }
                    permits.push((at, petition.approved()));
                }
                (_, Admission::NeedsPerson(petition)) if self.policy.approver == Approver::Chat => {
                    self.settle(at, Err(petition.refused(Denial::Outdated).into()), Duration::ZERO);
                }
                (_, Admission::NeedsPerson(petition)) => petitions.push((at, petition)),
            }
        }
        (permits, petitions)
    }

    /// Ends the run with a question, and gives it if it is put in words.
    pub(super) fn suspend(&mut self, permits: Permits, petitions: Petitions) -> Option<Text> {
        let mut all: Vec<_> = permits
            .into_iter()
            .map(|(at, permit)| (at, permit.into_petition(), false))
            .chain(petitions.into_iter().map(|(at, petition)| (at, petition, true)))
            .collect();
        all.sort_by_key(|(at, ..)| *at);
        let shown: Vec<_> = all
            .iter()
            .filter(|(_, petition, needs_person)| {
                self.is_for_client(&petition.entry, *needs_person)
            })
            .collect();
        let (record, as_items) = (&mut self.kept.record, self.policy.vetting.is_some());
        let words = (!as_items).then(|| {
            Text::new(&question::text(
                &record.said.decode(),
                shown.iter().map(|(_, petition, _)| petition),
            ))
        });
        record.said = [&record.said].into_iter().chain(&words).collect::<TextBuf>().finish();
        record.question = Some(Question {
            // An item names its call exactly, so a late answer cannot be meant for something else.
            expires: Stamp::now().after(if as_items { DAY } else { self.policy.question_lifetime }),
            shown: shown
                .iter()
                .map(|(at, petition, _)| {
                    (record.open[*at].call.id.clone(), question::subject(petition))
                })
                .collect(),
            requests: shown
                .iter()
                .filter(|_| as_items)
                .map(|_| format!("mcpr_tmx{}", random_token()))
                .collect(),
            is_answered: false,
        });
        // One reply cannot both wait for the user and hand the client its calls.
        let ending =
            record.ending.replace(Ending { finish_reason: "stop".into(), ..Ending::default() });
        record.open.extend(ending.into_iter().flat_map(|ending| ending.calls).map(|call| {
            let result = CallResult::error(
                &call,
                "The call did not run, because another one needed approval first. Make it again.",
            );
            OpenCall { call, stage: Stage::Answered(result, None) }
        }));
        all.into_iter().for_each(|(_, petition, _)| petition.asked_in_chat());
        words
    }
}

fn into_petition(admission: Admission) -> Petition {
    match admission {
        Admission::Granted(permit) => permit.into_petition(),
        Admission::NeedsPerson(petition) => petition,
    }
}
