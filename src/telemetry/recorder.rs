//! Turns one request's events into its timeline, metrics and spans.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Deserialize;

use super::failure::Failure;
use super::masks::{Mask, Masks};
use super::timeline::{Call, Detail, Round, Step, Timeline};
use super::{Request, Telemetry, packing, spans};
use crate::json::Raw;
use crate::metrics;
use crate::orchestrator::{self, CallHead, CallStatus, Event};
use crate::store::{Micros, Stamp, Summary, TimelineRow, Tokens, Verdict};
use crate::sync::lock;
use crate::trace::{self, Span, SpanKind};
use crate::wording::excerpt;

/// Later steps are counted and traced, but leave the timeline when they end.
const MOST_STEPS: usize = 400;
const NAME_BYTES: usize = 200;

/// What others see of a request that is running.
pub struct Live {
    started: Instant,
    timeline: Mutex<Timeline>,
}

/// Dropping it ends the timeline with `ending`.
pub struct Recorder {
    pub scope: trace::Scope,
    pub ending: (Verdict, Option<Failure>),
    telemetry: Arc<Telemetry>,
    live: Arc<Live>,
    api: &'static str,
    /// As they were at the start: a server that has been replaced still finishes its calls.
    masks: Arc<Masks>,
    span: Option<Span>,
    open: Vec<Open>,
    /// Whether a round is open that has said nothing yet.
    awaits_output: bool,
}

/// A step that has begun.
struct Open {
    key: Key,
    /// Its place in the timeline.
    at: usize,
    span: Option<Span>,
}

#[derive(PartialEq)]
enum Key {
    Round,
    Call(String),
    Wait,
}

impl Live {
    pub fn summary(&self) -> Summary {
        let mut summary = lock(&self.timeline).summary.clone();
        if summary.outcome == Verdict::Running {
            summary.elapsed = self.now();
        }
        summary
    }

    pub fn timeline(&self) -> Timeline {
        let (summary, mut steps) = (self.summary(), lock(&self.timeline).steps.clone());
        for step in steps.iter_mut().filter(|step| step.status == Verdict::Running) {
            step.elapsed_ms = Micros(summary.elapsed.0 - step.start_ms.0);
        }
        Timeline { summary, steps }
    }

    fn now(&self) -> Micros {
        self.started.elapsed().into()
    }
}

impl Recorder {
    pub fn start(telemetry: Arc<Telemetry>, request: &Request) -> Self {
        let summary = Summary {
            id: request.run,
            api: request.api.into(),
            caller: request.caller.into(),
            model: excerpt(request.model, NAME_BYTES).into(),
            outcome: Verdict::Running,
            elapsed: Micros(0),
            rounds: 0,
            calls: 0,
            tokens: Tokens::default(),
            error: None,
        };
        let timeline = Mutex::new(Timeline { summary, steps: Vec::new() });
        let live = Arc::new(Live { started: Instant::now(), timeline });
        lock(&telemetry.running).insert(request.run, live.clone());
        telemetry.note_change();

        let parent = trace::Context::of(request.headers);
        let span = Span::start(parent, SpanKind::Internal);
        Self {
            scope: trace::Scope {
                run: Some(request.run.0),
                parent: span.as_ref().map(Span::context).or(parent),
            },
            ending: (Verdict::Cancelled, None),
            masks: telemetry.masks.load_full(),
            telemetry,
            live,
            api: request.api,
            span,
            open: Vec::with_capacity(1),
            awaits_output: false,
        }
    }

    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Delta(_) if self.awaits_output => self.note_first_output(),
            Event::Step(step) => self.note_step(step),
            Event::NoLongerWaiting => self.end(&Key::Wait, Verdict::Ok, |_| {}),
            Event::Waiting(_) if !self.is_open(&Key::Wait) => {
                self.begin(Key::Wait, Detail::Wait);
            }
            _ => return,
        }
        self.telemetry.note_change();
    }

    fn note_first_output(&mut self) {
        self.awaits_output = false;
        let mut timeline = lock(&self.live.timeline);
        if let Some(Step { detail: Detail::Round(round), start_ms, .. }) = timeline.steps.last_mut()
        {
            round.first_output_ms = Some(Micros(self.live.now().0 - start_ms.0));
        }
    }

    fn note_step(&mut self, step: &orchestrator::Step) {
        use orchestrator::Step::*;
        self.awaits_output = matches!(step, Asking { .. });
        match step {
            Asking { route, sent_bytes, tool_bytes } => {
                self.end_all(Verdict::Cancelled);
                let round = Round {
                    upstream: route.upstream.name.clone(),
                    model: excerpt(&route.model, NAME_BYTES).into(),
                    first_output_ms: None,
                    finish_reason: None,
                    tokens: None,
                    sent_bytes: *sent_bytes,
                    tool_bytes: *tool_bytes,
                };
                self.begin(Key::Round, Detail::Round(round));
            }
            Answered { usage, finish_reason } => self.end(&Key::Round, Verdict::Ok, |detail| {
                if let Detail::Round(round) = detail {
                    round.finish_reason = Some(excerpt(finish_reason, NAME_BYTES).into());
                    round.tokens = usage.as_ref().and_then(tokens);
                }
            }),
            Unanswered => self.end(&Key::Round, Verdict::Error, |_| {}),
            Calling(call) => self.begin_call(call),
            Called { call, status, result, .. } => {
                let key = Key::Call(call.id.clone());
                if !self.is_open(&key) {
                    self.begin_call(call);
                }
                let start = self.masked(call, |mask| mask.result(result));
                self.end(&key, verdict(*status), |detail| {
                    if let Detail::Call(call) = detail {
                        (call.result, call.result_bytes) = (start, result.escaped().len());
                    }
                });
            }
        }
    }

    fn begin_call(&mut self, head: &CallHead) {
        let call = Call {
            name: excerpt(&head.name, NAME_BYTES).into(),
            server: head.server.clone(),
            tool: head.tool.as_deref().map(|tool| excerpt(tool, NAME_BYTES).into()),
            arguments: self.masked(head, |mask| mask.arguments(head.arguments.as_str())),
            result: None,
            result_bytes: 0,
        };
        self.begin(Key::Call(head.id.clone()), Detail::Call(call));
    }

    /// `None` when no text is kept.
    fn masked(&self, call: &CallHead, take: impl FnOnce(Mask) -> String) -> Option<String> {
        let current = self.telemetry.masks.load();
        let newer = (!Arc::ptr_eq(&current, &self.masks)).then_some(&**current);
        let masks = [&*self.masks].into_iter().chain(newer);
        self.telemetry.store.keeps_text().then(|| take(Mask::new(masks, call.server.as_deref())))
    }

    fn is_open(&self, key: &Key) -> bool {
        self.open.iter().any(|open| open.key == *key)
    }

    fn begin(&mut self, key: Key, detail: Detail) {
        let mut timeline = lock(&self.live.timeline);
        timeline.summary.rounds += u32::from(key == Key::Round);
        timeline.summary.calls += u32::from(matches!(key, Key::Call(_)));
        let span = match &detail {
            _ if self.span.is_none() => None,
            Detail::Call(Call { server: Some(_), .. }) => None,
            Detail::Round(_) => Span::start(self.scope.parent, SpanKind::Client),
            _ => Span::start(self.scope.parent, SpanKind::Internal),
        };
        self.open.push(Open { key, at: timeline.steps.len(), span });
        timeline.steps.push(Step {
            detail,
            start_ms: self.live.now(),
            elapsed_ms: Micros(0),
            status: Verdict::Running,
        });
    }

    fn end(&mut self, key: &Key, status: Verdict, complete: impl FnOnce(&mut Detail)) {
        let Some(place) = self.open.iter().position(|open| open.key == *key) else { return };
        let open = self.open.swap_remove(place);
        let mut timeline = lock(&self.live.timeline);
        complete(&mut timeline.steps[open.at].detail);
        close(&mut timeline, open, status, self.live.now());
        if self.open.is_empty() {
            timeline.steps.truncate(MOST_STEPS);
        }
    }

    /// Calls are left open by a hang-up, and by a script that did not wait for them.
    fn end_all(&mut self, wait_ending: Verdict) {
        let mut timeline = lock(&self.live.timeline);
        for open in self.open.drain(..) {
            let status = if open.key == Key::Wait { wait_ending } else { Verdict::Cancelled };
            close(&mut timeline, open, status, self.live.now());
        }
        timeline.steps.truncate(MOST_STEPS);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let (outcome, failure) = (self.ending.0, self.ending.1.take());
        self.end_all(outcome);
        let (Telemetry { store, running, .. }, now) = (&*self.telemetry, self.live.now());
        let mut timeline = lock(&self.live.timeline);
        let has_text = store.keeps_text();
        if !has_text {
            timeline.drop_text();
        }
        let Timeline { summary, steps } = &mut *timeline;
        (summary.outcome, summary.elapsed) = (outcome, now);
        summary.error = failure.as_ref().map(|Failure { reason, quote, .. }| match quote {
            Some(quote) if has_text => format!("{reason} In detail: {quote}"),
            _ => reason.clone(),
        });

        metrics::count_request(self.api, outcome.as_str(), now.as_secs());
        log(summary, failure.as_ref());
        if let Some(span) = self.span.take() {
            spans::end_run(span, summary, failure.as_ref());
        }
        store.save_timeline(TimelineRow {
            summary: summary.clone(),
            has_text,
            steps: packing::pack(now, steps),
        });
        forget(&mut lock(running), summary.id, &self.live);
        self.telemetry.note_change();
    }
}

/// A retry may have taken the run over already.
fn forget(running: &mut BTreeMap<Stamp, Arc<Live>>, id: Stamp, ours: &Arc<Live>) {
    if let Some(other) = running.remove(&id).filter(|live| !Arc::ptr_eq(live, ours)) {
        running.insert(id, other);
    }
}

fn close(timeline: &mut Timeline, open: Open, status: Verdict, now: Micros) {
    let step = &mut timeline.steps[open.at];
    (step.status, step.elapsed_ms) = (status, Micros(now.0 - step.start_ms.0));
    if let Detail::Round(round) = &step.detail {
        let tokens = round.tokens.unwrap_or_default();
        timeline.summary.tokens += tokens;
        metrics::count_round(&metrics::Round {
            upstream: &round.upstream,
            model: &round.model,
            outcome: status.as_str(),
            seconds: step.elapsed_ms.as_secs(),
            first_output_seconds: round.first_output_ms.map(Micros::as_secs),
            tokens: [tokens.input, tokens.output, tokens.cached].map(i64::cast_unsigned),
            sent_bytes: round.sent_bytes,
            tool_bytes: round.tool_bytes,
        });
    }
    if let Some(span) = open.span {
        spans::end_step(span, step);
    }
}

/// A line for every request would cost a system call each, so success is logged only for debugging.
fn log(run: &Summary, failure: Option<&Failure>) {
    let (Summary { caller, model, rounds, calls, .. }, ms) = (run, run.elapsed.0 / 1000);
    trace::Scope { run: Some(run.id.0), parent: None }.enter(|| match (failure, run.outcome) {
        (Some(failure), _) => {
            tracing::warn!(caller, model, rounds, calls, ms, "failed: {}", failure.reason)
        }
        (None, Verdict::Cancelled) => {
            tracing::info!(caller, model, rounds, calls, ms, "the client hung up")
        }
        (None, _) => tracing::debug!(caller, model, rounds, calls, ms, "answered"),
    });
}

fn verdict(status: CallStatus) -> Verdict {
    match status {
        CallStatus::Ok => Verdict::Ok,
        CallStatus::Error => Verdict::Error,
        CallStatus::Denied => Verdict::Denied,
        CallStatus::Invalid => Verdict::Invalid,
    }
}

fn tokens(usage: &Raw) -> Option<Tokens> {
    #[derive(Deserialize)]
    struct Usage {
        prompt_tokens: Option<u32>,
        completion_tokens: Option<u32>,
        prompt_tokens_details: Option<Details>,
    }
    #[derive(Deserialize)]
    struct Details {
        cached_tokens: Option<u32>,
    }
    let usage: Usage = usage.parse().ok()?;
    let cached = usage.prompt_tokens_details.and_then(|details| details.cached_tokens);
    let [input, output, cached] = [usage.prompt_tokens, usage.completion_tokens, cached]
        .map(|count| count.unwrap_or(0).into());
    Some(Tokens { input, output, cached })
}
