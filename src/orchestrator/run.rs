//! The state of one request's loop, and every decision about what comes next.
//!
//! Invariant: no I/O and no clock.

use std::time::Duration;

use serde_json::Value;

use super::calls::Answered;
use super::relay::Relay;
use super::report::{CallReport, Cap, Report};
use super::{Cause, RunError, render};
use crate::config::Limits;
use crate::json::{Object, Raw, Text, TextBuf, add_numbers};
use crate::transcript::{Call, Item, Mode, Prompt, ToolChoice, ToolList, Transcript, Turn};
use crate::upstream::Round;

const LAST_ROUND_NOTE: &str = "\n\n[No more tools can be called in this turn. Answer now with what you have, and say what is left undone.]";

pub struct Run {
    pub prompt: Prompt,
    pub transcript: Transcript,
    pub relay: Relay,
    limits: Limits,
    usage: Vec<Raw>,
    report: Report,
    outcome: Option<Outcome>,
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

impl Run {
    pub fn new(prompt: Prompt, messages: Vec<Raw>, limits: Limits) -> Self {
        let report = Report {
            stopped_by: (limits.max_rounds == 0).then_some(Cap::Rounds),
            ..Report::default()
        };
        let (transcript, relay) = (Transcript::new(messages), Relay::default());
        Self { prompt, transcript, relay, limits, usage: Vec::new(), report, outcome: None }
    }

    pub fn begin_round<'a>(&'a mut self, offered: &'a ToolList) -> Round<'a> {
        static NO_TOOLS: ToolList = ToolList::new(Vec::new());
        // Left out rather than forbidden, because some upstreams ignore `tool_choice`.
        let our_tools = if self.report.stopped_by.is_some() { &NO_TOOLS } else { offered };
        self.relay.begin_round(self.prompt.wants_json && !our_tools.is_empty());
        Round { prompt: &self.prompt, items: &self.transcript.items, our_tools }
    }

    /// Takes in the model's turn, and gives the calls that are ours to answer.
    pub fn end_round(&mut self, turn: Turn, offered: &ToolList) -> Vec<Call> {
        let Turn { mut calls, native, finish_reason, usage, message_extras, reply_extras, .. } =
            turn;
        self.usage.extend(usage);
        self.report.rounds += 1;

        let was_cut = finish_reason == "content_filter"
            || finish_reason == "length" && !calls.iter().all(Call::is_complete);
        if was_cut {
            calls.clear();
        }
        // With none of ours on offer, the client gets what it would have got without us.
        let all_theirs = offered.is_empty() && !self.prompt.tools.is_empty();
        let (theirs, mut ours): (Vec<_>, Vec<_>) = calls
            .into_iter()
            .partition(|call| all_theirs || call.is_custom || self.prompt.has_tool(&call.name));
        let is_over_cap = self.report.stopped_by.is_some() && !std::mem::take(&mut ours).is_empty();

        // The calls decide whether the loop goes on. Upstreams mislabel them in both directions.
        let finish_reason = match finish_reason.as_str() {
            _ if !theirs.is_empty() => Some("tool_calls".into()),
            _ if !ours.is_empty() => None,
            _ if is_over_cap => Some("length".into()),
            "tool_calls" => Some("stop".into()),
            _ => Some(finish_reason),
        };
        self.outcome = finish_reason.map(|finish_reason| Outcome {
            finish_reason,
            calls: theirs,
            usage: None,
            message_extras,
            reply_extras,
            report: None,
        });
        self.transcript.items.push(Item::Turn(native));
        ours
    }

    pub fn record(&mut self, answered: Vec<Answered>, elapsed: Duration) {
        let mut results = Vec::with_capacity(answered.len());
        for answered in answered {
            let result = render::result(&answered, self.limits.max_result_bytes.get());
            self.report.calls.push(CallReport::new(answered, &result.text));
            results.push(result);
        }
        self.report.stopped_by = self.cap_reached(elapsed).filter(|_| self.outcome.is_none());
        if let (Some(_), Some(last)) = (self.report.stopped_by, results.last_mut()) {
            last.text = TextBuf::from_iter([&last.text, &Text::new(LAST_ROUND_NOTE)]).finish();
        }
        self.transcript.items.push(Item::Results(results));
        self.relax_tool_choice();
    }

    /// The end of the run, if the last round was its last.
    pub fn outcome(&mut self) -> Option<Outcome> {
        let outcome = self.outcome.take()?;
        let usage = match &self.usage[..] {
            [] | [_] => self.usage.pop(),
            _ => Some(Raw::of(&self.total_usage())),
        };
        Some(Outcome { usage, report: self.take_report(), ..outcome })
    }

    pub fn fail(&mut self, cause: Cause) -> RunError {
        RunError { cause, report: self.take_report() }
    }

    fn take_report(&mut self) -> Option<Report> {
        Some(std::mem::take(&mut self.report)).filter(|report| !report.calls.is_empty())
    }

    fn total_usage(&self) -> Value {
        let mut total = Value::Null;
        self.usage
            .iter()
            .for_each(|round| add_numbers(&mut total, round.parse().unwrap_or_default()));
        total
    }

    fn cap_reached(&self, elapsed: Duration) -> Option<Cap> {
        let Limits { max_rounds, max_turn_tokens, max_turn_secs, .. } = self.limits;
        let tokens = || self.total_usage()["total_tokens"].as_u64().unwrap_or(0);
        match () {
            () if self.report.rounds >= max_rounds => Some(Cap::Rounds),
            () if max_turn_tokens.is_some_and(|most| tokens() >= most.get()) => Some(Cap::Tokens),
            () if max_turn_secs.is_some_and(|most| elapsed >= most.duration()) => Some(Cap::Time),
            () => None,
        }
    }

    /// A choice that one of our tools has met would otherwise force calls for ever. One that the
    /// client's tools can meet holds until they do.
    fn relax_tool_choice(&mut self) {
        let Prompt { tool_choice, tools, .. } = &mut self.prompt;
        let is_theirs = |name: &String| tools.iter().any(|tool| tool.name == *name);
        match tool_choice {
            ToolChoice::Mode(mode @ Mode::Required) if tools.is_empty() => *mode = Mode::Auto,
            ToolChoice::Named { name, .. } if !is_theirs(name) => {
                *tool_choice = ToolChoice::Mode(Mode::Auto)
            }
            // It names tools of ours, which the last round does not have.
            ToolChoice::Among { .. } if self.report.stopped_by.is_some() => {
                *tool_choice = ToolChoice::Mode(Mode::None)
            }
            ToolChoice::Among { mode, names, .. } if !names.iter().any(is_theirs) => {
                *mode = Mode::Auto
            }
            _ => {}
        }
    }
}
