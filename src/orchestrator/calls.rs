//! Answers one round's calls: takes each to the door, asks whom it must, and runs them.
//!
//! Invariant: none runs until every question about the round is settled, so a request that ends
//! for want of an answer has done nothing in that round. Only a script asks later.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use super::consent::Answers;
use super::fit::Keeper;
use super::kept::Kept;
use super::lanes::{self, Lanes, Permits, Petitions, Progress};
use super::offer::{Offer, OwnTool, Target};
use super::record::Stage;
use super::report::CallReport;
use super::{Event, Policy, Step, render};
use crate::json::{Raw, Text};
use crate::mcp::ToolResult;
use crate::toolbox::{Admission, Caller, Denial, Notation, Toolbox, WAITING};
use crate::transcript::Delta;

/// Models read these.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// It names no tool, or does not suit the one that it names.
    #[error("{0}")]
    Invalid(String),
    #[error("{} Their reason: {}", Denial::ByPerson, .0)]
    Declined(String),
    #[error("{0}")]
    Withheld(String),
    #[error(transparent)]
    Denied(#[from] Denial),
}

impl Failure {
    pub fn advice(what: impl ToString) -> Self {
        Self::Invalid(what.to_string())
    }
}

pub struct Batch<'a> {
    pub toolbox: &'a Toolbox,
    pub offer: &'a Offer,
    pub policy: &'a Policy,
    pub caller: &'a Arc<Caller>,
    pub kept: &'a mut Kept,
    pub untold: Vec<Event>,
}

impl<'a> Batch<'a> {
    /// Answers every open call, or leaves them open with a question for the client. `answers` are
    /// to the record's question. Fails only when a question to the owner goes unanswered.
    pub fn run(
        mut self,
        answers: Option<Answers>,
    ) -> impl Stream<Item = Result<Event, Denial>> + 'a {
        try_stream! {
            let (mut permits, mut petitions, own) = self.admit().await;
            let asks_client = permits.iter().any(|(_, permit)| self.is_for_client(permit.entry(), false))
                || petitions.iter().any(|(_, petition)| self.is_for_client(&petition.entry, true));
            if let Some(answers) = &answers {
                (permits, petitions) = self.apply(answers, permits, petitions).await;
            } else if asks_client {
                let words = self.suspend(permits, petitions).map(|words| Event::Delta(Delta::text(words)));
                for event in self.untold.into_iter().chain(words) {
                    yield event;
                }
                yield Event::Waiting(format!("{WAITING} in the chat"));
                return;
            }
            if !petitions.is_empty() {
                let (notices, answers) = lanes::ask_owner(self.toolbox, petitions);
                notices.into_iter().for_each(|notice| self.tell_wait(notice));
                for event in std::mem::take(&mut self.untold) {
                    yield event;
                }
                let answers = answers.await?;
                self.untold.push(Event::NoLongerWaiting);
                for (at, answer) in answers {
                    match answer {
                        Ok(permit) => permits.push((at, permit)),
                        Err(denial) => self.settle(at, Err(denial.into()), Duration::ZERO),
                    }
                }
            }

            self.kept.before_calls();
            // A script may call anything, so the calls before it end first and those after it wait.
            let mut own = own.into_iter();
            loop {
                let next = own.next();
                let before = next.as_ref().map_or(usize::MAX, |(at, tool, _)| if *tool == OwnTool::Script { *at } else { 0 });
                let mut progress = Lanes::new(self.toolbox, permits.extract_if(.., |(at, _)| *at < before).collect());
                loop {
                    for event in std::mem::take(&mut self.untold) {
                        yield event;
                    }
                    match progress.next().await {
                        Some(Progress::Started(at)) => self.begin(at),
                        Some(Progress::Done(at, outcome, elapsed)) => self.settle(at, outcome.map_err(Failure::from), elapsed),
                        Some(Progress::Waiting(_) | Progress::NoLongerWaiting) | None => break,
                    }
                }
                let Some((at, tool, arguments)) = next else { break };
                self.begin(at);
                for event in std::mem::take(&mut self.untold) {
                    yield event;
                }
                if tool == OwnTool::Script {
                    let mut events = Box::pin(self.run_script(at, arguments));
                    while let Some(event) = events.next().await {
                        yield event?;
                    }
                } else {
                    Box::pin(self.look_up(at, tool, &arguments)).await;
                }
            }
        }
    }

    async fn admit(&mut self) -> (Permits, Petitions, Vec<(usize, OwnTool, Raw)>) {
        let (mut permits, mut petitions, mut own, mut failures) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (at, call) in self.kept.record.waiting() {
            let admitted = async {
                let (entry, arguments) = match self.offer.target(call)? {
                    Target::Tool(entry, arguments) => (entry, arguments),
                    Target::Own(tool, arguments) => {
                        own.push((at, tool, arguments));
                        return Ok(());
                    }
                };
                // The model may never have seen the schema.
                if self.offer.is_deferred && !entry.is_denied_outright() {
                    entry.check(&arguments, self.offer.budget.result).map_err(Failure::Invalid)?;
                }
                match self.toolbox.admit(entry, &arguments, self.caller).await? {
                    Admission::Granted(permit) => permits.push((at, permit)),
                    Admission::NeedsPerson(petition) => petitions.push((at, petition)),
                }
                Ok(())
            };
            failures.extend(admitted.await.err().map(|failure| (at, failure)));
        }
        failures
            .into_iter()
            .for_each(|(at, failure)| self.settle(at, Err(failure), Duration::ZERO));
        (permits, petitions, own)
    }

    async fn look_up(&mut self, at: usize, tool: OwnTool, arguments: &Raw) {
        let (started, Offer { catalog, selection, budget, .. }) = (Instant::now(), self.offer);
        let notation =
            if self.policy.code_mode { Notation::Signature } else { Notation::JsonSchema };
        let answer = match tool {
            OwnTool::Search => {
                self.toolbox
                    .answer_search(
                        catalog,
                        selection,
                        arguments,
                        notation,
                        budget.result.min(budget.index),
                    )
                    .await
            }
            _ => self.toolbox.results.read(&self.caller.id, arguments, budget.result).await,
        };
        self.settle(at, Ok(render::own_result(answer)), started.elapsed());
    }

    fn begin(&mut self, at: usize) {
        let record = &mut self.kept.record;
        record.open[at].stage = Stage::Started;
        let head = self.offer.head(&record.open[at].call, record);
        self.tell(Step::Calling(head.into()));
    }

    pub(super) fn settle(
        &mut self,
        at: usize,
        outcome: Result<ToolResult, Failure>,
        elapsed: Duration,
    ) {
        let record = &mut self.kept.record;
        let call = self.offer.head(&record.open[at].call, record);
        let mut result = render::result(&call.id, &outcome);
        // What our own tools say has been sized already, and is not to be cut for its last lines.
        if call.server.is_some() || call.name == crate::script::SCRIPT_TOOL {
            Keeper { results: &self.toolbox.results, caller: &self.caller.id }
                .cut(&mut result, self.offer.budget.result);
        }
        let report = CallReport::new(&call, &outcome, elapsed, &result.text);
        let step = Step::Called {
            call: call.into(),
            status: report.status,
            elapsed_ms: report.elapsed_ms,
            result: result.text.clone(),
        };
        record.open[at].stage = Stage::Answered(result, Some(report.into()));
        self.tell(step);
    }

    pub(super) fn tell(&mut self, step: Step) {
        let line = self.policy.shows_activity.then(|| render::progress(&step)).flatten();
        self.untold.push(Event::Step(step));
        self.untold.extend(line.as_deref().map(activity));
    }

    pub(super) fn tell_wait(&mut self, notice: String) {
        self.untold.extend(self.policy.shows_activity.then(|| activity(&render::waiting(&notice))));
        self.untold.push(Event::Waiting(notice));
    }
}

fn activity(line: &str) -> Event {
    Event::Delta(Delta::reasoning(Text::new(line)))
}
