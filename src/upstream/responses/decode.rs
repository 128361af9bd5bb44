//! Reads a Responses reply, streamed or whole.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::reasoning;
use crate::json::{Object, Raw, TextBuf, Writer};
use crate::transcript::{Call, CallDraft, CallIds, Delta, Native, Turn};
use crate::upstream::Fault;
use crate::upstream::dialect::{Decoder, MOST_CALLS, Reply};

const CALLS: [&str; 2] = ["function_call", "custom_tool_call"];
/// The events that the client's side writes anew, from the text and the finished calls.
const RETOLD: [&str; 6] = [
    "content_part.",
    "output_text.done",
    "refusal.done",
    "reasoning_text.done",
    "function_call_",
    "custom_tool_call_",
];

#[derive(Default)]
pub struct ResponsesDecoder {
    /// Whether the client speaks Responses too, and gets the items that are not calls as they are.
    is_native: bool,
    items: Vec<Raw>,
    /// Items that were added but not finished: a call among them was cut off.
    open_items: usize,
    named: Option<String>,
    text: TextBuf,
    has_streamed_answer: bool,
    has_streamed_reasoning: bool,
    /// The response object, once it is final.
    response: Option<Object>,
}

impl Decoder for ResponsesDecoder {
    fn read_event(&mut self, event: Object, deltas: &mut VecDeque<Delta>) -> Result<Reply, Fault> {
        let kind = event.read::<&str>("type").unwrap_or_default();
        match (kind.trim_start_matches("response."), event.text("delta")) {
            ("output_text.delta", Some(text)) => self.answer(Delta::text(text), deltas),
            ("refusal.delta", Some(text)) => self.answer(Delta::Refusal(text), deltas),
            ("reasoning_text.delta", Some(text)) if self.is_native => {
                self.has_streamed_reasoning = true;
                deltas.push_back(Delta::Reasoning { field: "reasoning_text", text });
            }
            ("reasoning_summary_text.delta" | "reasoning_text.delta", Some(text))
                if !self.is_native =>
            {
                self.has_streamed_reasoning = true;
                deltas.push_back(Delta::reasoning(text));
            }
            ("output_item.added", _) => {
                self.open_items += 1;
                let item = event.object("item").unwrap_or_default();
                self.named = item.read("name");
                self.pass(Native::Begun, &item, deltas);
            }
            ("output_item.done", _) => {
                self.open_items = self.open_items.saturating_sub(1);
                self.items.extend(event.get("item").cloned());
                if let Some(item) =
                    event.get("item").filter(|_| self.is_native).and_then(Raw::object)
                {
                    self.pass(Native::Done, &item, deltas);
                }
            }
            ("completed" | "incomplete" | "failed", _) => {
                self.read_whole(event.object("response").unwrap_or_default(), deltas)?;
                return Ok(Reply::Over);
            }
            ("error", _) => {
                return Err(Fault::in_band(&Writer::raw_object(|out| out.members(&event))));
            }
            (kind, _) if self.is_native && !RETOLD.iter().any(|start| kind.starts_with(start)) => {
                self.has_streamed_reasoning |= kind.starts_with("reasoning");
                deltas.extend(
                    event.get("item_id").map(|_| Delta::Native(Native::Event(event.clone()))),
                );
            }
            _ => {}
        }
        Ok(Reply::Unfinished)
    }

    fn read_whole(&mut self, response: Object, deltas: &mut VecDeque<Delta>) -> Result<(), Fault> {
        if let Some(error) = response.get("error") {
            return Err(Fault::in_band(error));
        }
        let output = response.get("output").and_then(Raw::list);
        match response.read("status") {
            Some("completed" | "incomplete") => {}
            None if output.is_some() || !self.items.is_empty() => {}
            None => return Err(Fault::Unusable("it holds no `output`".into())),
            Some(status) => return Err(Fault::Unusable(format!("its status is `{status}`"))),
        }
        let passed = self.items.len();
        // The streamed items are the ones whose encrypted reasoning is promised to be whole.
        if self.items.is_empty() || self.open_items > 0 {
            self.items = output
                .filter(|output| !output.is_empty())
                .unwrap_or(std::mem::take(&mut self.items));
        }
        if self.items.len() > MOST_CALLS {
            return Err(Fault::Unusable(format!("it holds more than {MOST_CALLS} items")));
        }
        self.say_what_was_not_streamed(passed, deltas);
        self.response = Some(response);
        Ok(())
    }

    fn take_named(&mut self) -> Option<String> {
        self.named.take()
    }

    fn can_end(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self: Box<Self>, ids: &mut CallIds) -> Turn {
        let (mut calls, mut native) = (Vec::new(), Vec::new());
        let (mut lost_reasoning, mut unanswered) = (false, Vec::new());
        for raw in self.items {
            let mut item = raw.object().unwrap_or_default();
            // An item's id ties it to the reasoning before it, without which it is refused.
            if lost_reasoning {
                item.take("id");
            }
            match item.read("type") {
                Some(kind) if CALLS.contains(&kind) => {
                    let mut call = read_call(&mut item, ids);
                    let kept = item.iter().filter(|(key, _)| {
                        self.is_native && ["id", "namespace", "caller"].contains(key)
                    });
                    call.extras = Object::of(kept.map(|(key, value)| (key, value.clone())));
                    calls.push(call);
                    native.push(item.into_raw());
                }
                Some("reasoning") if reasoning::is_only_an_id(&item) => lost_reasoning = true,
                kind => {
                    // A hosted shell or program has its output in the same response.
                    match (kind.unwrap_or_default(), item.get("call_id")) {
                        ("mcp_approval_request", _) => unanswered.push(Raw::NULL),
                        (kind, Some(id)) if kind.ends_with("_output") => {
                            unanswered.retain(|open| open != id)
                        }
                        (_, id) => unanswered.extend(
                            id.filter(|_| item.read("execution") != Some("server")).cloned(),
                        ),
                    }
                    native.push(if lost_reasoning { item.into_raw() } else { raw });
                }
            }
        }
        let response = self.response.unwrap_or_default();
        let reason: Option<String> =
            response.object("incomplete_details").and_then(|details| details.read("reason"));
        let finish_reason = match (response.read("status"), reason.as_deref()) {
            (Some("incomplete"), Some("content_filter")) => "content_filter",
            (Some("incomplete"), _) => "length",
            _ => "stop",
        };
        let mut reply_extras = Object::default();
        if let Some(tier) = response.get("service_tier") {
            reply_extras.push("service_tier", tier.clone());
        }
        Turn {
            text: self.text.finish(),
            calls,
            native,
            usage: response.read("usage").map(|usage| chat_usage(&usage)),
            reply_extras,
            awaits_client: !unanswered.is_empty(),
            ..Turn::new(finish_reason)
        }
    }
}

impl ResponsesDecoder {
    pub fn new(is_native: bool) -> Self {
        Self { is_native, ..Self::default() }
    }

    fn pass(&self, stage: fn(Object) -> Native, item: &Object, deltas: &mut VecDeque<Delta>) {
        if self.is_native && item.read("type").is_some_and(|kind| !CALLS.contains(&kind)) {
            deltas.push_back(Delta::Native(stage(item.clone())));
        }
    }

    fn answer(&mut self, delta: Delta, deltas: &mut VecDeque<Delta>) {
        if let Delta::Text { text, .. } = &delta {
            self.text.push(text);
        }
        self.has_streamed_answer = true;
        deltas.push_back(delta);
    }

    /// The first `passed` items have gone to a client that takes them.
    fn say_what_was_not_streamed(&mut self, passed: usize, deltas: &mut VecDeque<Delta>) {
        let (wants_answer, wants_reasoning) =
            (!self.has_streamed_answer, !self.has_streamed_reasoning && !self.is_native);
        let items: Vec<_> = self.items.iter().filter_map(Raw::object).collect();
        for (at, item) in items.iter().enumerate() {
            if at >= passed + self.open_items {
                self.pass(Native::Begun, item, deltas);
            }
            for part in item.objects("summary").chain(item.objects("content")) {
                let Some(text) = part.text("text").or_else(|| part.text("refusal")) else {
                    continue;
                };
                match part.read("type") {
                    Some("output_text") if wants_answer => self.answer(Delta::text(text), deltas),
                    Some("refusal") if wants_answer => self.answer(Delta::Refusal(text), deltas),
                    Some("summary_text" | "reasoning_text") if wants_reasoning => {
                        deltas.push_back(Delta::reasoning(text))
                    }
                    _ => {}
                }
            }
            if at >= passed {
                self.pass(Native::Done, item, deltas);
            }
        }
    }
}

/// Also makes `item` fit to send back.
fn read_call(item: &mut Object, ids: &mut CallIds) -> Call {
    let is_custom = item.read("type") == Some("custom_tool_call");
    let input_key = if is_custom { "input" } else { "arguments" };
    let (id, name) =
        (item.read("call_id").unwrap_or_default(), item.read("name").unwrap_or_default());
    let mut draft = CallDraft { id, name, is_custom, ..CallDraft::default() };
    if let Some(input) = item.get(input_key) {
        draft.input.push(&CallDraft::input_text(input));
    }
    let call = draft.finish(ids);
    item.set("call_id", Raw::of(&call.id));
    item.set(input_key, call.recorded_input().raw().clone());
    call
}

fn chat_usage(usage: &Value) -> Raw {
    let count = |key| usage[key].as_u64().unwrap_or(0);
    let (input, output) = (count("input_tokens"), count("output_tokens"));
    let total = usage["total_tokens"].as_u64().unwrap_or(input.saturating_add(output));
    let mut chat =
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total});
    for (theirs, ours) in [
        ("input_tokens_details", "prompt_tokens_details"),
        ("output_tokens_details", "completion_tokens_details"),
    ] {
        if usage[theirs].is_object() {
            chat[ours] = usage[theirs].clone();
        }
    }
    Raw::of(&chat)
}
