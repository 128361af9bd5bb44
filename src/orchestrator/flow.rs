//! The loop itself: the I/O around a [`Run`].
//!
//! Thousands of these may be waiting for a model, so what is needed only now and then is boxed.

use std::{mem::take, sync::Arc};

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::Stream;

use super::calls::Batch;
use super::consent::Answers;
use super::fit::{Budget, Keeper};
use super::kept::Kept;
use super::offer::Offer;
use super::recall::Recalled;
use super::record::Record;
use super::remedy::Failed;
use super::run::Run;
use super::{Cause, Event, RunError, Step, Task};
use crate::memory::Memory;
use crate::toolbox::{Caller, Toolbox};
use crate::transcript::{Delta, with_system_prompt};
use crate::upstream::{Context, Exchange, Progress, Route};

type Told = Result<Event, RunError>;

pub struct Flow {
    pub toolbox: Arc<Toolbox>,
    pub memory: Arc<Memory>,
    pub task: Task,
    /// The task's, with the id of the run.
    pub caller: Arc<Caller>,
}

impl Flow {
    pub fn events(mut self: Box<Self>, mut kept: Box<Kept>) -> impl Stream<Item = Told> {
        try_stream! {
            let (started, context) = (Instant::now(), self.task.routes[0].context(&self.task.via).await);
            let mut offer = self.first_offer(context);
            let mut recalled = Recalled::find(&self.memory, &self.task).await;
            for event in self.catch_up(&recalled, &mut kept.record)? {
                yield event;
            }
            if let Some(question) = recalled.claim_question(&self.memory, &self.task.messages).await {
                for await event in Box::pin(self.take_answer(question, &offer, &mut recalled, &mut kept.record)) {
                    yield event?;
                }
            }

            let history = recalled.assemble(take(&mut self.task.messages));
            let mut run = Run::new(take(&mut self.task.prompt), history, *kept, &self.task.policy);
            run.fit.context = context;
            loop {
                if run.has_calls_to_make() {
                    for await event in Box::pin(self.make_calls(&mut run, &offer, started)) {
                        yield event?;
                    }
                }
                if run.kept.record.ending.is_some() {
                    break;
                }
                let route = &self.task.routes[run.model];
                offer = run.offer(self.toolbox.catalog(), &self.task, route);
                for await event in self.ask(&mut run, &offer, route) {
                    yield event?;
                }
            }
            for event in self.finish(&mut run, &offer, &recalled) {
                yield event;
            }
        }
    }

    /// Also puts the servers' own words in the system prompt.
    fn first_offer(&mut self, context: Option<Context>) -> Offer {
        let task = &mut self.task;
        let offer = task.offer_within(Budget::new(context, &task.policy.limits), &self.toolbox);
        let room = offer.budget.instructions / if offer.is_deferred { 4 } else { 1 };
        let instructions = offer.shelf.instructions(room);
        if task.policy.adds_instructions && !instructions.is_empty() {
            with_system_prompt(&mut task.messages, &instructions);
        }
        offer
    }

    /// What earlier attempts at this request did, which this client has not heard.
    fn catch_up(&self, recalled: &Recalled, record: &mut Record) -> Result<Vec<Event>, RunError> {
        if recalled.has_stray_verdict(&self.task.messages) {
            return Err(Cause::UnknownApproval.after(record));
        }
        record.readers = self.task.routes.iter().map(Route::reader).collect();
        let (approved, reports) = recalled.answered(&self.task.messages).unwrap_or_default();
        let steps = approved.into_iter().chain(record.recap()).map(Event::Recap);
        if record.report.calls.is_empty() {
            record.report.calls = reports;
        }
        let said = (!record.said.is_empty()).then(|| Delta::text(record.said.clone()));
        Ok(steps.chain(said.map(Event::Delta)).collect())
    }

    /// Makes the calls that an earlier run has asked the client about.
    fn take_answer(
        &self,
        question: Box<(Kept, Answers)>,
        offer: &Offer,
        recalled: &mut Recalled,
        record: &mut Record,
    ) -> impl Stream<Item = Told> {
        try_stream! {
            let ((mut asked, answers), mut unanswered) = (*question, None);
            yield Event::Accepted;
            for await event in self.batch(offer, &mut asked).run(Some(answers)) {
                match event {
                    Ok(event) => yield event,
                    Err(denial) => unanswered = Some(denial),
                }
            }
            if let Some(denial) = unanswered {
                asked.record.reopen_question();
                Err(Cause::Unapproved(denial).after(record))?;
            }
            asked.record.report.calls.clear();
            asked.record.close_calls("The call did not run.");
            record.report.calls = asked.record.report.calls.clone();
            recalled.restore(asked.close());
        }
    }

    fn make_calls(
        &self,
        run: &mut Run,
        offer: &Offer,
        started: Instant,
    ) -> impl Stream<Item = Told> {
        try_stream! {
            let mut unanswered = None;
            yield Event::Accepted;
            for await event in self.batch(offer, &mut run.kept).run(None) {
                match event {
                    Ok(event) => yield event,
                    Err(denial) => unanswered = Some(denial),
                }
            }
            if let Some(denial) = unanswered {
                Err(Cause::Unapproved(denial).after(&run.kept.record))?;
            }
            if run.kept.record.question.is_none() {
                run.end_calls(started.elapsed());
            }
        }
    }

    /// One try at a round. Unless that ends the run, it leaves it ready for the next.
    fn ask(&self, run: &mut Run, offer: &Offer, route: &Route) -> impl Stream<Item = Told> {
        try_stream! {
            let (Task { routes, via, .. }, keeper) = (&self.task, self.keeper());
            let (maker, was_recognised) = (route.maker(), route.is_recognised());
            let failed = match run.prepare(offer, route, &maker, via, keeper) {
                Ok(None) => return,
                Err(error) => Failed { error, has_output: false, sent_tokens: None, was_recognised },
                Ok(Some(mut exchange)) => {
                    let (sent_bytes, tool_bytes) = (exchange.sent_bytes(), offer.tools.sent_bytes());
                    yield Event::Step(Step::Asking { route: route.clone(), sent_bytes, tool_bytes });
                    let error = loop {
                        let event = match exchange.next().await {
                            Ok(Some(progress)) => news(progress, run, offer),
                            Ok(None) => break None,
                            Err(error) => break Some(error),
                        };
                        if let Some(event) = event {
                            yield event;
                        }
                    };
                    let Some(error) = error else {
                        yield Event::Step(answered(*exchange, run, offer, route, maker));
                        return;
                    };
                    yield Event::Step(Step::Unanswered);
                    let sent_tokens = error.fault.is_about_length().then(|| exchange.sent_tokens());
                    Failed { error, has_output: exchange.has_output(), sent_tokens, was_recognised }
                }
            };
            run.recover(failed, routes, offer, keeper)?;
            if run.fit.refusals == 0 {
                run.fit.context = routes[run.model].context(via).await;
            }
        }
    }

    fn finish(&self, run: &mut Run, offer: &Offer, recalled: &Recalled) -> Vec<Event> {
        let held = run.release_text().into_iter().map(Event::Delta);
        let (record, ids) = (&mut run.kept.record, &mut run.call_ids);
        let place = self.task.scope.map(|scope| recalled.place(&self.memory, scope, record, ids));
        run.kept.finish(place);
        held.chain([Event::Finished(Box::new(run.take_outcome(offer)))]).collect()
    }

    fn batch<'a>(&'a self, offer: &'a Offer, kept: &'a mut Kept) -> Batch<'a> {
        let Self { toolbox, task: Task { policy, .. }, caller, .. } = self;
        Batch { toolbox, offer, policy, caller, kept, untold: Vec::new() }
    }

    fn keeper(&self) -> Keeper<'_> {
        Keeper { results: &self.toolbox.results, caller: &self.caller.id }
    }
}

/// What the client is to hear of the model's progress.
fn news(progress: Progress, run: &mut Run, offer: &Offer) -> Option<Event> {
    match progress {
        Progress::Accepted => Some(Event::Accepted),
        Progress::Delta(delta) => run.relay.pass(delta).map(Event::Delta),
        Progress::Named(name) => {
            // A lazy server starts while the model is still writing the arguments.
            offer.entry(&name)?.server.wake();
            None
        }
    }
}

fn answered(
    exchange: Exchange,
    run: &mut Run,
    offer: &Offer,
    route: &Route,
    maker: String,
) -> Step {
    let turn = exchange.finish(&mut run.call_ids);
    let (usage, finish_reason) = (turn.usage.clone(), turn.finish_reason.clone());
    run.note_success(route);
    run.end_round(turn, &offer.tools, maker);
    Step::Answered { usage, finish_reason }
}
