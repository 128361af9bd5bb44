//! The tool loop: asks the model, runs the calls that it makes, and asks again.
//!
//! Invariant: there is one loop, and it knows no API, neither the one served nor the upstream's.
//! It runs only while its events are being read, so a client that hangs up ends it: nothing new
//! starts, running calls are cancelled, and the run is kept for a retry to resume.

mod calls;
mod kept;
mod lanes;
mod offer;
mod question;
mod recall;
mod record;
mod relay;
mod render;
mod report;
mod run;
mod step;
mod task;

use std::{pin::pin, sync::Arc};

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

pub use report::{CallStatus, Report};
pub use step::{CallHead, Step};
pub use task::{Policy, Task};

use crate::json::{Object, Raw};
use crate::memory::{Earlier, KeyReused, Memory, Place, Scope, Visible};
use crate::store::Stamp;
use crate::toolbox::{Caller, Denial, Toolbox};
use crate::transcript::{Call, CallIds, Delta};
use crate::upstream::{Exchange, Progress, UpstreamError};
use calls::Batch;
use kept::Kept;
use offer::Offer;
use recall::Recalled;
use record::Record;
use run::Run;

/// The notice that ends a wait for approval.
pub const NO_LONGER_WAITING: &str = "no longer waiting";

/// What a client is told. A plain reply is a fold over the events that a streamed one sends.
pub enum Event {
    /// The request as such is good: an upstream has taken a round, or an earlier run goes on.
    Accepted,
    Delta(Delta),
    /// Why nothing is happening.
    Waiting(String),
    Step(Step),
    /// The last event.
    Finished(Box<Outcome>),
}

pub struct Outcome {
    pub finish_reason: String,
    /// Calls of the client's own tools.
    pub calls: Vec<Call>,
    /// Summed over the rounds.
    pub usage: Option<Raw>,
    pub message_extras: Object,
    pub reply_extras: Object,
    pub report: Option<Report>,
}

#[derive(Debug)]
pub struct RunError {
    pub cause: Cause,
    /// The calls made before the failure.
    pub report: Option<Report>,
}

#[derive(Debug)]
pub enum Cause {
    Upstream(UpstreamError),
    /// A call needed a person, and nobody answered.
    Unapproved(Denial),
    KeyReused(KeyReused),
    /// The request repeats one that ran tools, and what they did is no longer known.
    Forgotten,
}

impl Cause {
    fn after(self, record: &Record) -> RunError {
        RunError { cause: self, report: record.report.clone().if_any() }
    }
}

/// The id of the task's run, which a repeat of the request shares, and its events.
pub async fn start(
    toolbox: &Arc<Toolbox>,
    memory: &Arc<Memory>,
    task: Task,
) -> Result<(Stamp, impl Stream<Item = Result<Event, RunError>> + use<>), RunError> {
    let refuse = |cause| RunError { cause, report: None };
    let (ticket, earlier) = match task.mark {
        Some(mark) => memory
            .begin(mark)
            .await
            .map(|(ticket, earlier)| (Some(ticket), earlier))
            .map_err(|reused| refuse(Cause::KeyReused(reused)))?,
        None => (None, Earlier::Nothing),
    };
    let record = match earlier {
        Earlier::Nothing => Record::default(),
        Earlier::Run(body) => body.parse().map_err(|_| refuse(Cause::Forgotten))?,
        Earlier::Forgotten => return Err(refuse(Cause::Forgotten)),
    };
    let id = ticket.as_ref().map_or_else(Stamp::unique, |ticket| ticket.id);
    Ok((id, events(toolbox.clone(), memory.clone(), task, id, Kept::own(record, ticket))))
}

fn events(
    toolbox: Arc<Toolbox>,
    memory: Arc<Memory>,
    task: Task,
    id: Stamp,
    mut kept: Kept,
) -> impl Stream<Item = Result<Event, RunError>> {
    try_stream! {
        let (started, mut recalled) = (Instant::now(), Recalled::find(&memory, &task).await);
        let Task { routes, via, prompt, messages, selection, caller, policy, scope, .. } = task;
        let (toolbox, policy, caller) = (&*toolbox, &policy, &Arc::new(Caller { run: Some(id), ..caller }));
        kept.record.readers = routes.iter().map(|route| route.reader()).collect();
        let mut fallbacks = routes.iter();
        let mut route = fallbacks.next().expect("a task has a model");
        if !kept.record.said.is_empty() {
            yield Event::Delta(Delta::text(kept.record.said.clone()));
        }

        let question = recalled.claim_question(&memory, &messages).await;
        let answers_question = question.is_some();
        if let Some((mut asked, answer)) = question {
            yield Event::Accepted;
            let offer = &Offer::new(toolbox.catalog(), &prompt, &selection, route);
            for await event in (Batch { toolbox, offer, policy, caller, kept: &mut asked, answer: Some(answer), steps: Vec::new() }).run() {
                yield event.map_err(|denial| Cause::Unapproved(denial).after(&kept.record))?;
            }
            asked.record.report.calls.clear();
            asked.record.close_calls("The call did not run.");
            kept.record.report.calls = asked.record.report.calls.clone();
            recalled.restore(asked.close());
        }

        let mut run = Run::new(prompt, recalled.assemble(messages), kept, policy.limits);
        if answers_question {
            run.relax_tool_choice();
        }
        let mut offer = Offer::new(toolbox.catalog(), &run.prompt, &selection, route);
        loop {
            if !run.kept.record.open.is_empty() && run.kept.record.question.is_none() {
                yield Event::Accepted;
                let unanswered = {
                    let mut calls = pin!(Batch { toolbox, offer: &offer, policy, caller, kept: &mut run.kept, answer: None, steps: Vec::new() }.run());
                    loop {
                        match calls.next().await {
                            Some(Ok(event)) => yield event,
                            end => break end.and_then(Result::err),
                        }
                    }
                };
                unanswered.map_or(Ok(()), |denial| Err(Cause::Unapproved(denial).after(&run.kept.record)))?;
                if run.kept.record.question.is_none() {
                    run.end_calls(started.elapsed());
                }
            }
            if run.kept.record.ending.is_some() {
                break;
            }

            offer = Offer::new(toolbox.catalog(), &run.prompt, &selection, route);
            let (error, has_output) = match Exchange::new(route, &run.begin_round(&offer.tools, &route.maker()), &via) {
                Err(error) => (error, false),
                Ok(mut exchange) => {
                    yield Event::Step(Step::Asking { route: route.clone(), sent_bytes: exchange.sent_bytes(), tool_bytes: offer.tools.sent_bytes() });
                    let failure = loop {
                        match exchange.next().await {
                            Ok(Some(Progress::Accepted)) => yield Event::Accepted,
                            // A lazy server starts while the model is still writing the arguments.
                            Ok(Some(Progress::Named(name))) => offer.entry(&name).iter().for_each(|entry| entry.server.wake()),
                            Ok(Some(Progress::Delta(delta))) => {
                                if let Some(delta) = run.relay.pass(delta) {
                                    yield Event::Delta(delta);
                                }
                            }
                            end => break end.err(),
                        }
                    };
                    match failure {
                        Some(error) => {
                            yield Event::Step(Step::Unanswered);
                            (error, exchange.has_output())
                        }
                        None => {
                            let turn = exchange.finish(&mut run.call_ids);
                            let answered = Step::Answered { usage: turn.usage.clone(), finish_reason: turn.finish_reason.clone() };
                            run.end_round(turn, &offer.tools, route);
                            yield Event::Step(answered);
                            continue;
                        }
                    }
                }
            };
            if !has_output && run.lighten(&error.fault) {
                tracing::info!("the upstream refused a round, and is asked again without images or older results");
            } else if let Some(next) = fallbacks.next().filter(|_| !has_output && !error.fault.is_about_request()) {
                tracing::warn!(failed = error.upstream, next = next.upstream.name, "falling back to the profile's next model");
                route = next;
            } else {
                if !error.fault.is_about_request() {
                    run.kept.note_failure();
                }
                Err(Cause::Upstream(error).after(&run.kept.record))?;
            }
        }

        let held = run.release_text();
        let place = scope.map(|scope| place(&memory, scope, &recalled, &mut run.kept.record, &mut run.call_ids));
        run.kept.finish(place);
        for delta in held {
            yield Event::Delta(delta);
        }
        yield Event::Finished(Box::new(run.take_outcome()));
    }
}

/// Where the answer stands in its conversation.
fn place(
    memory: &Memory,
    scope: Scope,
    recalled: &Recalled,
    record: &mut Record,
    ids: &mut CallIds,
) -> Place {
    let said = record.said.decode();
    let calls = record.ending.as_mut().map_or(&mut [][..], |ending| &mut ending.calls);
    let place = |calls: &[Call]| {
        Place::new(
            scope,
            &recalled.visible,
            &Visible::answer(&said, calls.iter().map(|call| &*call.id)),
            recalled.parent,
        )
    };
    // With ids such as `call_0`, two chats can reach the very same reply. Then the client's
    // results could not be joined to ours, and the model would make our calls again.
    if !calls.is_empty()
        && !record.report.calls.is_empty()
        && !record.is_current
        && memory.has_answered_so(&place(calls))
    {
        calls.iter_mut().for_each(|call| call.id = ids.claim(""));
    }
    place(calls)
}
