//! The loop itself: the I/O around a [`Run`].

use std::{pin::pin, sync::Arc};

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use super::calls::Batch;
use super::fit::{Budget, Keeper};
use super::kept::Kept;
use super::recall::Recalled;
use super::run::Run;
use super::{Cause, Event, RunError, Step, Task, remedy};
use crate::memory::Memory;
use crate::store::Stamp;
use crate::toolbox::{Caller, Toolbox};
use crate::transcript::{Delta, with_system_prompt};
use crate::upstream::{Exchange, Progress};

pub fn events(
    toolbox: Arc<Toolbox>,
    memory: Arc<Memory>,
    mut task: Task,
    id: Stamp,
    mut kept: Kept,
) -> impl Stream<Item = Result<Event, RunError>> {
    try_stream! {
        let (started, context) = (Instant::now(), task.routes[0].context(&task.via).await);
        let mut offer = task.offer_within(Budget::new(context, &task.policy.limits), &toolbox);
        let instructions = offer.shelf.instructions(offer.budget.instructions / if offer.is_deferred { 4 } else { 1 });
        if task.policy.adds_instructions && !instructions.is_empty() {
            with_system_prompt(&mut task.messages, &instructions);
        }
        let mut recalled = Recalled::find(&memory, &task).await;
        let Task { routes, via, prompt, messages, selection, caller, policy, scope, .. } = task;
        let (toolbox, policy, caller) = (&*toolbox, &policy, &Arc::new(Caller { run: Some(id), ..caller }));
        if recalled.has_stray_verdict(&messages) {
            Err(Cause::UnknownApproval.after(&kept.record))?;
        }
        kept.record.readers = routes.iter().map(|route| route.reader()).collect();
        let mut fallbacks = routes.iter();
        let mut route = fallbacks.next().expect("a task has a model");
        let (approved, reports) = recalled.answered(&messages).unwrap_or_default();
        for step in approved.into_iter().chain(kept.record.recap()) {
            yield Event::Recap(step);
        }
        if kept.record.report.calls.is_empty() {
            kept.record.report.calls = reports;
        }
        if !kept.record.said.is_empty() {
            yield Event::Delta(Delta::text(kept.record.said.clone()));
        }

        let question = recalled.claim_question(&memory, &messages).await;
        if let Some((mut asked, answers)) = question {
            yield Event::Accepted;
            let mut unanswered = None;
            for await event in Batch::new(toolbox, &offer, policy, caller, &mut asked).run(Some(answers)) {
                match event {
                    Ok(event) => yield event,
                    Err(denial) => unanswered = Some(denial),
                }
            }
            if let Some(denial) = unanswered {
                asked.record.reopen_question();
                Err(Cause::Unapproved(denial).after(&kept.record))?;
            }
            asked.record.report.calls.clear();
            asked.record.close_calls("The call did not run.");
            kept.record.report.calls = asked.record.report.calls.clone();
            recalled.restore(asked.close());
        }

        let mut run = Run::new(prompt, recalled.assemble(messages), kept, policy);
        run.fit.context = context;
        let keeper = Keeper { results: &toolbox.results, caller: &caller.id };
        loop {
            if !run.kept.record.open.is_empty() && run.kept.record.question.is_none() {
                yield Event::Accepted;
                let unanswered = {
                    let mut calls = pin!(Batch::new(toolbox, &offer, policy, caller, &mut run.kept).run(None));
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

            offer = run.offer(toolbox.catalog(), policy, &selection, route);
            let (maker, was_recognised) = (route.maker(), route.is_recognised());
            let exchange = Exchange::new(route, &run.begin_round(&offer.tools, route, &maker), &via);
            let excess = exchange.as_ref().ok().and_then(|exchange| run.fit.excess(exchange, run.prompt.max_tokens()));
            if excess.is_some_and(|excess| run.shrink(excess, keeper)) {
                continue;
            }
            let (mut error, has_output) = match (exchange, run.fit.overflow()) {
                (Err(error), _) => (error, false),
                (_, Some(fault)) => (route.upstream.blame(fault), false),
                (Ok(mut exchange), None) => {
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
                    let Some(error) = failure else {
                        let turn = exchange.finish(&mut run.call_ids);
                        let answered = Step::Answered { usage: turn.usage.clone(), finish_reason: turn.finish_reason.clone() };
                        run.note_success(route);
                        run.end_round(turn, &offer.tools, maker);
                        yield Event::Step(answered);
                        continue;
                    };
                    yield Event::Step(Step::Unanswered);
                    if !exchange.has_output() && error.fault.is_about_length() && run.make_room(&error.fault, exchange.sent_tokens(), route, &offer, keeper) {
                        tracing::info!(upstream = error.upstream, "asking for a round again, shorter");
                        continue;
                    }
                    (error, exchange.has_output())
                }
            };
            let knows_better = (!was_recognised && route.is_recognised()).then_some("now that it is known");
            if let Some(how) = (!has_output).then(|| knows_better.or_else(|| run.concede(&error.fault, &offer))).flatten() {
                tracing::info!(upstream = error.upstream, "asking for a round again, {how}");
            } else if let Some(next) = fallbacks.next().filter(|_| !has_output && !error.fault.is_about_request()) {
                tracing::warn!(failed = error.upstream, next = next.upstream.name, "falling back to the profile's next model");
                route = next;
            } else {
                if !error.fault.is_about_request() {
                    run.kept.note_failure();
                }
                remedy::advise(&mut error.fault, &offer);
                Err(Cause::Upstream(error).after(&run.kept.record))?;
            }
            if run.fit.refusals == 0 {
                run.fit.context = route.context(&via).await;
            }
        }

        let held = run.release_text();
        let place = scope.map(|scope| recalled.place(&memory, scope, &mut run.kept.record, &mut run.call_ids));
        run.kept.finish(place);
        for delta in held {
            yield Event::Delta(delta);
        }
        yield Event::Finished(Box::new(run.take_outcome(&offer)));
    }
}
