//! Reads a Chat Completions reply, streamed or whole.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::calls::Calls;
use crate::json::{Object, Raw, Text, TextBuf, Writer, merge_delta};
use crate::transcript::{CallIds, Delta, Turn, write_calls, write_content};
use crate::upstream::dialect::{Decoder, Reply};
use crate::upstream::{Fault, error::WORDS};
use crate::wording::excerpt;

const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Default)]
pub struct ChatDecoder {
    text: TextBuf,
    /// Thinking that came as parts of `content`, which is how it has to go back.
    thinking: TextBuf,
    reasoning: [Option<TextBuf>; REASONING_FIELDS.len()],
    calls: Calls,
    /// Members of the message that we do not know, put together from their pieces.
    unknown: Map<String, Value>,
    finish_reason: Option<String>,
    usage: Option<Raw>,
    reply_extras: Object,
    only_text: Option<Text>,
}

impl Decoder for ChatDecoder {
    fn read_event(&mut self, chunk: Object, deltas: &mut VecDeque<Delta>) -> Result<Reply, Fault> {
        if !self.read(&chunk, deltas)? && is_error(&chunk) {
            return Err(Fault::in_band(&chunk.into_raw()));
        }
        Ok(if self.finish_reason.is_some() { Reply::Finished } else { Reply::Unfinished })
    }

    fn read_whole(&mut self, reply: Object, deltas: &mut VecDeque<Delta>) -> Result<(), Fault> {
        match self.read(&reply, deltas)? {
            true => Ok(()),
            false if is_error(&reply) || WORDS.iter().any(|key| reply.get(key).is_some()) => {
                Err(Fault::in_band(&reply.into_raw()))
            }
            false => Err(Fault::Unusable("it holds no `choices` with a message".into())),
        }
    }

    fn take_only_text(&mut self) -> Option<Text> {
        self.only_text.take()
    }

    fn read_only_text(&mut self, text: Text, deltas: &mut VecDeque<Delta>) {
        self.read_content(text.raw(), None, deltas);
    }

    fn take_named(&mut self) -> Option<String> {
        self.calls.named.pop()
    }

    fn can_end(&self) -> bool {
        self.finish_reason.is_some() || self.has_read_message() && self.calls.are_whole()
    }

    fn finish(self: Box<Self>, ids: &mut CallIds) -> Turn {
        let Self {
            text,
            thinking,
            reasoning,
            calls,
            unknown,
            finish_reason,
            usage,
            reply_extras,
            ..
        } = *self;
        let text = text.finish();
        let calls: Vec<_> = calls.into_drafts().map(|draft| draft.finish(ids)).collect();
        let mut message_extras = Object::default();
        unknown.iter().for_each(|(key, value)| message_extras.push(key.as_str(), Raw::of(value)));
        let message = Writer::raw_object(|out| {
            out.field("role", "assistant");
            match thinking.is_empty() {
                true => write_content(&text, &calls, out),
                false => write_parts(&thinking.finish(), &text.clone().repaired(), out),
            }
            for (field, text) in REASONING_FIELDS.into_iter().zip(reasoning) {
                out.optional(field, text.map(TextBuf::finish).as_ref());
            }
            // Citations are for the reader, and providers refuse them as input.
            message_extras
                .iter()
                .filter(|(key, _)| *key != "annotations")
                .for_each(|(key, value)| out.field(key, value));
            write_calls(&calls, true, out);
        });
        let turn = Turn::new(finish_reason.as_deref().unwrap_or("stop"));
        Turn { text, calls, native: vec![message], usage, message_extras, reply_extras, ..turn }
    }
}

impl ChatDecoder {
    /// Says whether there was a choice to read.
    fn read(&mut self, reply: &Object, deltas: &mut VecDeque<Delta>) -> Result<bool, Fault> {
        let mut choice = None;
        for (key, value) in reply.iter().filter(|(_, value)| !value.is_null()) {
            match key {
                "choices" => choice = value.objects().next(),
                "usage" => self.note_usage(value),
                "id" | "object" | "created" | "model" | "obfuscation" | "toolmux" => {}
                _ if self.reply_extras.get(key) == Some(value) => {}
                _ => self.reply_extras.set(key, value.clone()),
            }
        }
        let Some(choice) = choice else { return Ok(false) };
        if let Some(error) = choice.get("error") {
            return Err(Fault::in_band(error));
        }
        let (message, is_whole) = match choice.object("delta") {
            Some(delta) if !delta.is_empty() => (delta, false),
            // Some streams repeat the whole message at the end.
            _ if self.has_read_message() => (Object::default(), true),
            _ => (choice.object("message").unwrap_or_default(), true),
        };
        self.read_message(&message, choice.get("logprobs"), is_whole, deltas)?;
        if let Some(reason) =
            choice.read("finish_reason").filter(|reason: &&str| !reason.is_empty())
        {
            self.finish_reason = Some(usual_finish(reason)?.into());
            choice.get("usage").inspect(|usage| self.note_usage(usage));
        }
        let said = message.iter().filter(|(key, value)| *key != "role" && !value.is_null());
        if !is_whole
            && self.finish_reason.is_none()
            && choice.get("logprobs").is_none()
            && said.count() == 1
        {
            self.only_text = message.text("content");
        }
        Ok(!message.is_empty() || self.finish_reason.is_some())
    }

    /// Some streams follow the count with an empty one.
    fn note_usage(&mut self, usage: &Raw) {
        if self.usage.is_none() || usage.as_str().contains(|digit| matches!(digit, '1'..='9')) {
            self.usage = Some(usage.clone());
        }
    }

    fn has_read_message(&self) -> bool {
        !self.text.is_empty() || !self.calls.is_empty()
    }

    fn read_message(
        &mut self,
        message: &Object,
        logprobs: Option<&Raw>,
        is_whole: bool,
        deltas: &mut VecDeque<Delta>,
    ) -> Result<(), Fault> {
        // Reasoning first, wherever it stands: that is the order in which the model wrote.
        for (field, whole) in REASONING_FIELDS.into_iter().zip(&mut self.reasoning) {
            if let Some(text) = message.text(field) {
                whole.get_or_insert_default().push(&text);
                deltas.extend((!text.is_empty()).then_some(Delta::Reasoning { field, text }));
            }
        }
        for (key, value) in message.iter().filter(|(_, value)| !value.is_null()) {
            match key {
                "role" | "index" => {}
                _ if REASONING_FIELDS.contains(&key) && value.text().is_some() => {}
                "content" => self.read_content(value, logprobs, deltas),
                "refusal" => {
                    deltas.extend(value.text().filter(|text| !text.is_empty()).map(Delta::Refusal))
                }
                "audio" => deltas.push_back(Delta::Audio(value.clone())),
                "tool_calls" => {
                    value.objects().try_for_each(|call| self.calls.read(call, is_whole))?
                }
                _ => {
                    let (whole, piece) = (
                        self.unknown.entry(key).or_insert(Value::Null),
                        value.parse().unwrap_or_default(),
                    );
                    if is_whole { *whole = piece } else { merge_delta(whole, piece) }
                }
            }
        }
        Ok(())
    }

    fn read_content(
        &mut self,
        content: &Raw,
        logprobs: Option<&Raw>,
        deltas: &mut VecDeque<Delta>,
    ) {
        let mut say = |text: Text, deltas: &mut VecDeque<Delta>| {
            self.text.push(&text);
            if !text.is_empty() || logprobs.is_some() {
                deltas.push_back(Delta::Text { text, logprobs: logprobs.cloned() });
            }
        };
        if let Some(text) = content.text() {
            return say(text, deltas);
        }
        for part in content.list().unwrap_or_else(|| vec![content.clone()]) {
            let fields = part.object().unwrap_or_default();
            let thoughts = fields.objects("thinking").filter_map(|thought| thought.text("text"));
            for text in thoughts.chain(fields.text("thinking")) {
                self.thinking.push(&text);
                deltas.push_back(Delta::reasoning(text));
            }
            match (part.text().or(fields.text("text")), fields.read("type")) {
                (Some(text), Some("thinking" | "reasoning")) => {
                    deltas.push_back(Delta::reasoning(text))
                }
                (Some(text), _) => say(text, deltas),
                (None, _) => {}
            }
        }
    }
}

/// Of a reply or a chunk without a choice.
fn is_error(reply: &Object) -> bool {
    let status = reply.object("base_resp").and_then(|status| status.read::<i64>("status_code"));
    ["object", "type"].iter().any(|key| reply.read(key) == Some("error"))
        || reply.objects("errors").next().is_some()
        || status.is_some_and(|status| status != 0)
}

/// Providers have words of their own for a cut answer, and for a failure.
fn usual_finish(reason: &str) -> Result<&str, Fault> {
    match reason {
        "model_length" | "max_tokens" | "MAX_TOKENS" | "model_context_window_exceeded" => {
            Ok("length")
        }
        _ if reason.ends_with("error")
            || reason.ends_with("MALFORMED_FUNCTION_CALL")
            || reason == "insufficient_system_resource" =>
        {
            Err(Fault::Cut(format!(
                "the model's run ended in an error (`{}`)",
                excerpt(reason, 80)
            )))
        }
        _ => Ok(reason),
    }
}

fn write_parts(thinking: &Text, text: &Text, out: &mut Writer) {
    let part = |text: &Text, out: &mut Writer| {
        out.object(|out| {
            out.field("type", "text");
            out.field("text", text);
        });
    };
    out.key("content").list(|out| {
        out.object(|out| {
            out.field("type", "thinking");
            out.key("thinking").list(|out| part(thinking, out));
        });
        if !text.is_empty() {
            part(text, out);
        }
    });
}
