//! Answers one round's calls: takes each to the door, asks whom it must, and runs them.
//!
//! Invariant: none runs until every question about the round is settled, so a request that ends
//! for want of an answer has done nothing in that round.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::future::try_join_all;
use tokio_stream::{Stream, StreamExt};

use super::consent::Answers;
use super::kept::Kept;
use super::lanes::{self, Progress};
use super::offer::Offer;
use super::record::{Ending, OpenCall, Question, Stage};
use super::report::CallReport;
use super::{Event, NO_LONGER_WAITING, Policy, Step, question, render};
use crate::config::{Approver, random_token};
use crate::json::{Raw, Text, TextBuf};
use crate::mcp::ToolResult;
use crate::store::{DAY, Stamp};
use crate::toolbox::{
    Admission, Answer, Caller, Denial, Entry, Hold, Permit, Petition, Toolbox, WAITING,
};
use crate::transcript::{Call, CallResult, Delta};
use crate::wording::{excerpt, near};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("There is no tool named `{name}`.{}", suggest(near))]
    UnknownTool { name: String, near: Vec<String> },
    #[error("{} Their reason: {}", Denial::ByPerson, .0)]
    Declined(String),
    #[error(transparent)]
    Denied(#[from] Denial),
}

fn suggest(near: &[String]) -> String {
    match near {
        [] => " Use only the tools that you were offered.".into(),
        near => format!(" Did you mean: {}?", near.join(", ")),
    }
}

/// Each with its call's place in the round.
type Permits = Vec<(usize, Permit)>;
type Petitions = Vec<(usize, Petition)>;

pub struct Batch<'a> {
    toolbox: &'a Toolbox,
    offer: &'a Offer,
    policy: &'a Policy,
    caller: &'a Arc<Caller>,
    kept: &'a mut Kept,
    /// Those that have yet to be told.
    steps: Vec<Step>,
}

impl<'a> Batch<'a> {
    pub fn new(
        toolbox: &'a Toolbox,
        offer: &'a Offer,
        policy: &'a Policy,
        caller: &'a Arc<Caller>,
        kept: &'a mut Kept,
    ) -> Self {
        Self { toolbox, offer, policy, caller, kept, steps: Vec::new() }
    }

    /// Answers every open call, or leaves them open with a question for the client. `answers` are
    /// to the record's question. Fails only when a question to the owner goes unanswered.
    pub fn run(
        mut self,
        answers: Option<Answers>,
    ) -> impl Stream<Item = Result<Event, Denial>> + 'a {
        try_stream! {
            let (mut permits, mut petitions) = self.admit().await;
            if let Some(answers) = &answers {
                (permits, petitions) = self.apply(answers, permits, petitions).await;
            }
            for step in std::mem::take(&mut self.steps) {
                yield Event::Step(step);
            }
            let asks_client = permits.iter().any(|(_, permit)| self.is_for_client(permit.entry(), false))
                || petitions.iter().any(|(_, petition)| self.is_for_client(&petition.entry, true));
            if asks_client && answers.is_none() {
                if let Some(words) = self.suspend(permits, petitions) {
                    yield Event::Delta(Delta::text(words));
                }
                yield Event::Waiting(format!("{WAITING} in the chat"));
                return;
            }
            if !petitions.is_empty() {
                let toolbox = self.toolbox;
                let holds: Vec<_> = petitions.into_iter().map(|(at, petition)| (at, toolbox.hold(petition))).collect();
                for notice in holds.iter().filter_map(|(_, hold)| hold.as_ref().ok()).map(Hold::notice) {
                    if let Some(line) = self.activity(|| render::waiting(&notice)) {
                        yield line;
                    }
                    yield Event::Waiting(notice);
                }
                let answers = Box::pin(try_join_all(holds.into_iter().map(wait))).await?;
                yield Event::Waiting(NO_LONGER_WAITING.into());
                permits.extend(answers.into_iter().filter_map(|(at, permit)| self.keep_permit(at, permit)));
            }

            for step in std::mem::take(&mut self.steps) {
                yield Event::Step(step);
            }
            permits.sort_by_key(|(at, _)| *at);
            self.kept.before_calls();
            let mut progress = lanes::run(self.toolbox, permits);
            while let Some(step) = progress.next().await {
                let at = match step {
                    Progress::Started(at) => {
                        self.kept.record.open[at].stage = Stage::Started;
                        let call = &self.kept.record.open[at].call;
                        self.steps.push(Step::Calling(self.offer.head(call, &self.kept.record)));
                        at
                    }
                    Progress::Done(at, outcome, elapsed) => {
                        self.settle(at, outcome.map_err(Failure::from), elapsed);
                        at
                    }
                };
                if let Some(step) = self.steps.pop() {
                    yield Event::Step(step);
                }
                if let Some(line) = self.activity(|| render::progress(&self.kept.record.open[at])) {
                    yield line;
                }
            }
        }
    }

    async fn admit(&mut self) -> (Permits, Petitions) {
        let (mut permits, mut petitions, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (at, call) in self.kept.record.waiting() {
            match self.admit_one(call).await {
                Ok(Admission::Granted(permit)) => permits.push((at, permit)),
                Ok(Admission::NeedsPerson(petition)) => petitions.push((at, petition)),
                Err(failure) => failures.push((at, failure)),
            }
        }
        failures
            .into_iter()
            .for_each(|(at, failure)| self.settle(at, Err(failure), Duration::ZERO));
        (permits, petitions)
    }

    async fn admit_one(&self, call: &Call) -> Result<Admission, Failure> {
        if let Some(resolved) = self
            .offer
            .resource_call(&call.name, call.arguments.as_ref().unwrap_or(&Raw::EMPTY_OBJECT))
        {
            let (entry, arguments) = resolved.map_err(Denial::BadArguments)?;
            return Ok(self.toolbox.admit(entry, &arguments, self.caller).await?);
        }
        let Some(entry) = self.offer.entry(&call.name).or_else(|| self.offer.denied(&call.name))
        else {
            let near =
                near(&call.name, self.offer.tools.tools.iter().map(|tool| tool.name.as_str()));
            return Err(Failure::UnknownTool {
                name: excerpt(&call.name, 200).into(),
                near: near.into_iter().map(String::from).collect(),
            });
        };
        let arguments = call.arguments.as_ref().map_err(|why| Denial::BadArguments(why.clone()))?;
        Ok(self.toolbox.admit(entry, arguments, self.caller).await?)
    }

    fn is_for_client(&self, entry: &Entry, needs_person: bool) -> bool {
        needs_person && self.policy.approver == Approver::Chat
            || self.policy.vetting.as_ref().is_some_and(|vetting| (vetting.wants)(entry))
    }

    /// An answer covers the calls that were shown, as they were shown. Gives those that may run, and
    /// those that are left to the owner.
    async fn apply(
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
    fn suspend(&mut self, permits: Permits, petitions: Petitions) -> Option<Text> {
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

    fn keep_permit(
        &mut self,
        at: usize,
        permit: Result<Permit, Denial>,
    ) -> Option<(usize, Permit)> {
        permit
            .map_err(|denial| self.settle(at, Err(denial.into()), Duration::ZERO))
            .ok()
            .map(|permit| (at, permit))
    }

    fn settle(&mut self, at: usize, outcome: Result<ToolResult, Failure>, elapsed: Duration) {
        let head = self.offer.head(&self.kept.record.open[at].call, &self.kept.record);
        let OpenCall { call, stage } = &mut self.kept.record.open[at];
        let entry: Option<&Entry> = self.offer.entry(&call.name).map(Arc::as_ref);
        let result = render::result(call, &outcome, self.policy.limits.max_result_bytes.get());
        let report = CallReport::new(call, entry, &outcome, elapsed, &result.text);
        self.steps.push(Step::Called {
            call: head,
            status: report.status,
            elapsed_ms: report.elapsed_ms,
            result: result.text.clone(),
        });
        *stage = Stage::Answered(result, Some(report.into()));
    }

    fn activity(&self, line: impl FnOnce() -> String) -> Option<Event> {
        self.policy.shows_activity.then(|| Event::Delta(Delta::reasoning(Text::new(&line()))))
    }
}

fn into_petition(admission: Admission) -> Petition {
    match admission {
        Admission::Granted(permit) => permit.into_petition(),
        Admission::NeedsPerson(petition) => petition,
    }
}

async fn wait(
    (at, hold): (usize, Result<Hold<'_>, Denial>),
) -> Result<(usize, Result<Permit, Denial>), Denial> {
    match async { hold?.wait().await }.await {
        Err(silence @ Denial::Unanswered { .. }) => Err(silence),
        answer => Ok((at, answer)),
    }
}
