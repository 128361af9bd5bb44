//! The state of one request's loop, and every decision about what comes next.
//!
//! Invariant: no I/O and no clock.

use std::{sync::Arc, time::Duration};

use super::fit::{Budget, Fit};
use super::kept::Kept;
use super::offer::{Offer, Terms};
use super::recall::History;
use super::record::{Ending, OpenCall, Record, Stage};
use super::relay::{Relay, joined};
use super::remedy::Concessions;
use super::report::Cap;
use super::{Outcome, Policy, Task};
use crate::config::Limits;
use crate::json::{Raw, Text, TextBuf, add_numbers};
use crate::toolbox::{Catalog, Selection};
use crate::transcript::{
    Call, CallIds, Delta, Item, Mode, Prompt, Spoken, ToolChoice, ToolList, Turn,
};
use crate::upstream::{Round, Route};

const LAST_ROUND_NOTE: &str = "\n\n[No more tools can be called in this turn. Answer now with what you have, and say what is left undone.]";

pub struct Run {
    pub prompt: Prompt,
    pub kept: Kept,
    pub call_ids: CallIds,
    pub relay: Relay,
    pub history: History,
    pub concessions: Concessions,
    pub fit: Fit,
    /// Which of the task's models is being asked.
    pub model: usize,
    limits: Limits,
    max_calls: usize,
    format: Format,
}

/// For a provider that makes no calls while JSON is asked for.
#[derive(PartialEq)]
enum Format {
    AsAsked,
    Deferred,
    /// The model has finished with the tools, and is asked for its answer again.
    Due,
}

impl Run {
    /// `kept` is empty, or the run that this request resumes.
    pub fn new(
        prompt: Prompt,
        (history, mut call_ids): (History, CallIds),
        mut kept: Kept,
        policy: &Policy,
    ) -> Self {
        let (limits, max_calls) = (policy.limits, policy.max_calls.unwrap_or(usize::MAX));
        let record = &mut kept.record;
        call_ids.known.extend(record.turn_call_ids().flatten().cloned());
        record.give_up_started();
        if limits.max_rounds == 0 {
            record.report.stopped_by = Some(Cap::Rounds);
        } else if record.report.calls.len() >= max_calls
            && record.open.is_empty()
            && record.ending.is_none()
        {
            record.report.stopped_by = Some(Cap::Calls);
        }
        let mut run = Self {
            prompt,
            kept,
            call_ids,
            relay: Relay::default(),
            history,
            concessions: Concessions::default(),
            fit: Fit::default(),
            model: 0,
            limits,
            max_calls,
            format: Format::AsAsked,
        };
        if run.has_acted() {
            run.relax_tool_choice();
        }
        run
    }

    pub fn offer(
        &self,
        catalog: Arc<Catalog>,
        Task { policy, selection, .. }: &Task,
        route: &Route,
    ) -> Offer {
        let none = Selection::NONE;
        Offer::new(
            catalog,
            Terms {
                prompt: &self.prompt,
                policy,
                selection: if route.takes_tools() { selection } else { &none },
                budget: Budget::new(self.fit.context, &self.limits),
                left_out: &self.concessions.left_out,
                has_cut_results: self.has_cut_results(),
            },
        )
    }

    pub fn begin_round<'a>(
        &'a mut self,
        offered: &'a ToolList,
        route: &'a Route,
        maker: &'a str,
    ) -> Round<'a> {
        static NO_TOOLS: ToolList = ToolList::new(Vec::new());
        let quirks = route.quirks();
        if !quirks.result_images {
            self.drop_images();
        }
        let record = &self.kept.record;
        // Left out rather than forbidden, because some upstreams ignore `tool_choice`.
        let is_last = record.report.stopped_by.is_some() || self.format == Format::Due;
        let (our_tools, withheld) =
            if is_last { (&NO_TOOLS, offered) } else { (offered, &NO_TOOLS) };
        let holds_text = self.prompt.wants_json && !our_tools.is_empty();
        let defers_format = holds_text && !quirks.tools_with_json;
        self.format = if defers_format {
            Format::Deferred
        } else if is_last {
            Format::Due
        } else {
            Format::AsAsked
        };
        // An API that has items keeps each round's text apart by itself.
        self.relay =
            Relay::new(self.prompt.foreign.is_none().then(|| record.said.clone()), holds_text);
        Round {
            prompt: &self.prompt,
            items: [&self.history.items, &record.items],
            model: &route.model,
            maker,
            quirks,
            schema_rules: route.schema_rules(self.concessions.plain_schemas),
            our_tools,
            withheld,
            defers_format,
        }
    }

    /// Not while they wait for the client's approval.
    pub fn has_calls_to_make(&self) -> bool {
        !self.kept.record.open.is_empty() && self.kept.record.question.is_none()
    }

    /// Says whether there were any.
    pub fn drop_images(&mut self) -> bool {
        let items = self.history.items.iter_mut().chain(&mut self.kept.record.items);
        items.fold(false, |any, item| item.drop_images() | any)
    }

    /// Leaves of each turn its text and its calls. Says whether any had more.
    pub fn drop_native_turns(&mut self) -> bool {
        let items = self.history.items.iter_mut().chain(&mut self.kept.record.items);
        items.fold(false, |any, item| match item {
            Item::Turn(turn) => !std::mem::take(&mut turn.native).is_empty() | any,
            _ => any,
        })
    }

    /// Also in the earlier run whose question this one answers.
    fn has_acted(&self) -> bool {
        !self.kept.record.items.is_empty() || !self.kept.record.report.calls.is_empty()
    }

    /// Takes in the model's turn. The calls that are ours to answer become the record's open ones.
    pub fn end_round(&mut self, turn: Turn, offered: &ToolList, maker: String) {
        let Turn {
            text,
            mut calls,
            mut native,
            finish_reason,
            usage,
            message_extras,
            reply_extras,
            awaits_client,
        } = turn;
        let has_acted = self.has_acted();
        let record = &mut self.kept.record;
        self.fit.note_count(|| usage.as_ref()?.object()?.read("prompt_tokens"));
        record.usage.extend(usage);
        record.report.rounds += 1;
        if self.format == Format::Deferred && calls.is_empty() {
            self.format = Format::Due;
            return;
        }

        // With none of ours on offer, the client gets what it would have got without us.
        let all_theirs = offered.is_empty() && !self.prompt.tools.is_empty();
        let is_theirs =
            |call: &Call| all_theirs || call.is_custom || self.prompt.has_tool(&call.name);
        let was_cut = finish_reason == "content_filter"
            || finish_reason == "length" && !calls.iter().all(Call::is_complete);
        let left = if self.format == Format::Due {
            0
        } else {
            self.max_calls.saturating_sub(record.report.calls.len())
        };
        let (made, mut room) = (calls.len(), 0..left);
        calls.retain(|call| !was_cut && (is_theirs(call) || room.next().is_some()));
        if calls.len() < made {
            // It holds calls that will have no result, which upstreams refuse.
            native.clear();
        }
        if !calls.is_empty() || has_acted {
            record.items.push(Item::Turn(Spoken::new(maker, native, &text, &calls)));
        }

        // The calls decide whether the loop goes on. Upstreams mislabel them in both directions.
        let (theirs, ours): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_theirs);
        let finish_reason = match finish_reason.as_str() {
            _ if !theirs.is_empty() => Some("tool_calls".into()),
            _ if awaits_client && !was_cut => Some("stop".into()),
            _ if !ours.is_empty() => None,
            _ if made > 0 && !was_cut => Some("length".into()),
            "tool_calls" => Some("stop".into()),
            _ => Some(finish_reason),
        };
        if !self.relay.is_holding() {
            record.said = joined(&record.said, &text);
        }
        let call_ids = theirs.iter().map(|call| call.id.clone()).collect();
        record.ending = finish_reason.map(|finish_reason| Ending {
            finish_reason,
            calls: theirs,
            call_ids,
            message_extras,
            reply_extras,
        });
        record.open =
            ours.into_iter().map(|call| OpenCall { call, stage: Stage::Waiting }).collect();
    }

    /// Gives the model the results, once every open call has been answered.
    pub fn end_calls(&mut self, elapsed: Duration) {
        let cap = self.cap_reached(elapsed);
        let record = &mut self.kept.record;
        record.close_calls("The call did not run.");
        record.report.stopped_by = cap.filter(|_| record.ending.is_none());
        if let (Some(_), Some(Item::Result(last))) =
            (record.report.stopped_by, record.items.last_mut())
        {
            last.text = TextBuf::from_iter([&last.text, &Text::new(LAST_ROUND_NOTE)]).finish();
        }
        self.relax_tool_choice();
    }

    /// The text that was held back, now that its round is known to be the last.
    pub fn release_text(&mut self) -> Vec<Delta> {
        let (mut held, record) = (self.relay.release(), &mut self.kept.record);
        held.retain(|_| record.question.is_none());
        let texts = held.iter().filter_map(|delta| {
            if let Delta::Text { text, .. } = delta { Some(text) } else { None }
        });
        record.said = [&record.said].into_iter().chain(texts).collect::<TextBuf>().finish();
        held
    }

    /// What the client is told at the end. The record is spent afterwards.
    pub fn take_outcome(&mut self, offer: &Offer) -> Outcome {
        let record = &self.kept.record;
        let questions = record
            .waiting()
            .map(|(_, call)| offer.head(call, record))
            .filter(|call| call.approval.is_some())
            .collect();
        let Record { usage, report, ending, .. } = std::mem::take(&mut self.kept.record);
        let Ending { finish_reason, calls, message_extras, reply_extras, .. } =
            ending.unwrap_or_default();
        let usage = total(&usage);
        Outcome {
            finish_reason,
            calls,
            questions,
            usage,
            message_extras,
            reply_extras,
            report: report.if_any(),
        }
    }

    fn cap_reached(&self, elapsed: Duration) -> Option<Cap> {
        let (Limits { max_rounds, max_turn_tokens, max_turn_secs, .. }, record) =
            (self.limits, &self.kept.record);
        let tokens = || {
            total(&record.usage).and_then(|all| all.object()?.read("total_tokens")).unwrap_or(0_u64)
        };
        match () {
            () if record.report.rounds >= max_rounds => Some(Cap::Rounds),
            () if record.report.calls.len() + record.open.len() >= self.max_calls => {
                Some(Cap::Calls)
            }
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
            ToolChoice::Among { .. } if self.kept.record.report.stopped_by.is_some() => {
                *tool_choice = ToolChoice::Mode(Mode::None)
            }
            ToolChoice::Among { mode, names, .. } if !names.iter().any(is_theirs) => {
                *mode = Mode::Auto
            }
            _ => {}
        }
    }
}

fn total(usage: &[Raw]) -> Option<Raw> {
    usage.iter().cloned().reduce(|sum, round| add_numbers(&sum, &round))
}
