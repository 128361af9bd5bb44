//! Answers one round's calls: takes each to the door, asks whom it must, and runs them.
//!
//! Invariant: none runs until every question about the round is settled, so a request that ends
//! for want of an answer has done nothing in that round.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::future::try_join_all;
use tokio_stream::{Stream, StreamExt};

use super::kept::Kept;
use super::lanes::{self, Progress};
use super::offer::Offer;
use super::record::{Ending, OpenCall, Question, Record, Stage};
use super::report::CallReport;
use super::{CallHead, Event, NO_LONGER_WAITING, Policy, Step, question, render};
use crate::config::Approver;
use crate::json::{Raw, Text, TextBuf};
use crate::mcp::ToolResult;
use crate::store::Stamp;
use crate::toolbox::{
    Admission, Answer, Caller, Denial, Entry, Hold, Permit, Petition, Toolbox, WAITING,
};
use crate::transcript::{Call, CallResult, Delta};
use crate::wording::{excerpt, near};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("There is no tool named `{name}`.{}", suggest(near))]
    UnknownTool { name: String, near: Vec<String> },
    #[error(transparent)]
    Denied(#[from] Denial),
}

fn suggest(near: &[String]) -> String {
    match near {
        [] => " Use only the tools that you were offered.".into(),
        near => format!(" Did you mean: {}?", near.join(", ")),
    }
}

pub struct Batch<'a> {
    pub toolbox: &'a Toolbox,
    pub offer: &'a Offer,
    pub policy: &'a Policy,
    pub caller: &'a Arc<Caller>,
    pub kept: &'a mut Kept,
    /// What the user has said to the record's question.
    pub answer: Option<Answer>,
    /// Those that have yet to be told.
    pub steps: Vec<Step>,
}

impl<'a> Batch<'a> {
    /// Answers every open call, or leaves them open with a question for the chat. Fails only
    /// when a question to the owner goes unanswered.
    pub fn run(mut self) -> impl Stream<Item = Result<Event, Denial>> + 'a {
        try_stream! {
            let (mut permits, mut petitions) = self.admit().await;
            if let Some(answer) = self.answer {
                if answer == Answer::Deny {
                    // A no stands even if a rule or a grant has come since the question.
                    let was_shown = |(at, _): &mut (usize, Permit)| self.kept.record.was_shown(*at);
                    petitions.extend(permits.extract_if(.., was_shown).map(|(at, permit)| (at, permit.into_petition())));
                }
                permits.extend(self.apply(answer, petitions).await);
            } else if !petitions.is_empty() && self.policy.approver == Approver::Chat {
                yield Event::Delta(Delta::text(self.suspend(permits, petitions)));
                yield Event::Waiting(format!("{WAITING} in the chat"));
                return;
            } else if !petitions.is_empty() {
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
                        self.steps.push(Step::Calling(CallHead::new(call, self.offer.entry(&call.name).map(Arc::as_ref))));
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

    async fn admit(&mut self) -> (Vec<(usize, Permit)>, Vec<(usize, Petition)>) {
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

    /// The user's answer covers the calls that they were shown, as they were shown.
    async fn apply(
        &mut self,
        answer: Answer,
        petitions: Vec<(usize, Petition)>,
    ) -> Vec<(usize, Permit)> {
        let mut permits = Vec::new();
        for (at, petition) in petitions {
            let Record { open, question, .. } = &self.kept.record;
            let this = (open[at].call.id.clone(), question::subject(&petition));
            let permit = match answer {
                Answer::Deny => Err(petition.refused(Denial::ByPerson)),
                _ if !question.as_ref().is_some_and(|question| question.shown.contains(&this)) => {
                    Err(petition.refused(Denial::Outdated))
                }
                Answer::Allow => Ok(petition.approved()),
                Answer::Always => {
                    if let Err(error) = self.toolbox.grant(self.caller, &petition.entry).await {
                        tracing::error!("allowed this call only: {error}");
                    }
                    Ok(petition.approved())
                }
            };
            permits.extend(self.keep_permit(at, permit));
        }
        permits
    }

    /// Ends the run with the question as its last words, and gives them.
    fn suspend(
        &mut self,
        permits: Vec<(usize, Permit)>,
        petitions: Vec<(usize, Petition)>,
    ) -> Text {
        let record = &mut self.kept.record;
        let text = Text::new(&question::text(
            &record.said.decode(),
            petitions.iter().map(|(_, petition)| petition),
        ));
        record.said = TextBuf::from_iter([&record.said, &text]).finish();
        let shown = petitions
            .iter()
            .map(|(at, petition)| (record.open[*at].call.id.clone(), question::subject(petition)));
        record.question = Some(Question {
            expires: Stamp::now().after(self.policy.question_lifetime),
            shown: shown.collect(),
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
        let granted = permits.into_iter().map(|(_, permit)| permit.into_petition());
        granted
            .chain(petitions.into_iter().map(|(_, petition)| petition))
            .for_each(Petition::asked_in_chat);
        text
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
        let OpenCall { call, stage } = &mut self.kept.record.open[at];
        let entry: Option<&Entry> = self.offer.entry(&call.name).map(Arc::as_ref);
        let result = render::result(call, &outcome, self.policy.limits.max_result_bytes.get());
        let report = CallReport::new(call, entry, &outcome, elapsed, &result.text);
        self.steps.push(Step::Called {
            call: CallHead::new(call, entry),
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

async fn wait(
    (at, hold): (usize, Result<Hold<'_>, Denial>),
) -> Result<(usize, Result<Permit, Denial>), Denial> {
    match async { hold?.wait().await }.await {
        Err(silence @ Denial::Unanswered { .. }) => Err(silence),
        answer => Ok((at, answer)),
    }
}
