//! Folds a run's events into one completion.

use axum::response::Response;
use indexmap::IndexMap;
use serde_json::Value;
use tokio_stream::StreamExt;

use super::completion::{Completion, write_choice, write_ending};
use crate::api::{ApiError, run};
use crate::json::{Raw, TextBuf, Writer, merge_delta};
use crate::orchestrator::{Event, Outcome};
use crate::transcript::Delta;

#[derive(Default)]
struct Message {
    text: TextBuf,
    refusal: TextBuf,
    reasoning: IndexMap<&'static str, TextBuf>,
    logprobs: Value,
    audio: Option<Raw>,
}

pub async fn respond(
    completion: Completion,
    mut events: impl run::Events,
) -> Result<Response, ApiError> {
    let mut message = Message::default();
    let outcome = loop {
        match events.next().await.expect("a run ends with an outcome or an error")? {
            Event::Accepted
            | Event::Waiting(_)
            | Event::NoLongerWaiting
            | Event::Step(_)
            | Event::Recap(_) => {}
            Event::Delta(delta) => message.add(delta),
            Event::Finished(outcome) => break outcome,
        }
    };
    let body = Writer::build(|out| {
        out.object(|out| {
            completion.write(out);
            write_choice(out, |out| {
                out.field("logprobs", &Raw::of(&message.logprobs));
                out.key("message").object(|out| message.write(&outcome, out));
                out.field("finish_reason", &outcome.finish_reason);
            });
            out.optional("usage", outcome.usage.as_ref());
            write_ending(&outcome, out);
        });
    });
    Ok(run::json(body))
}

impl Message {
    fn add(&mut self, delta: Delta) {
        match delta {
            Delta::Text { text, logprobs } => {
                self.text.push(&text);
                merge_delta(
                    &mut self.logprobs,
                    logprobs.and_then(|raw| raw.parse().ok()).unwrap_or_default(),
                );
            }
            Delta::Refusal(text) => self.refusal.push(&text),
            Delta::Reasoning { field, text } => {
                self.reasoning.entry(field).or_default().push(&text)
            }
            Delta::Audio(audio) => self.audio = Some(audio),
            Delta::Native(_) => {}
        }
    }

    fn write(self, outcome: &Outcome, out: &mut Writer) {
        out.field("role", "assistant");
        let has_other_output =
            !outcome.calls.is_empty() || !self.refusal.is_empty() || self.audio.is_some();
        match self.text.is_empty() && has_other_output {
            true => out.field("content", &Raw::NULL),
            false => out.field("content", &self.text.finish()),
        }
        out.optional(
            "refusal",
            Some(self.refusal.finish()).filter(|text| !text.is_empty()).as_ref(),
        );
        self.reasoning.into_iter().for_each(|(field, text)| out.field(field, &text.finish()));
        out.optional("audio", self.audio.as_ref());
        out.members(&outcome.message_extras);
        if !outcome.calls.is_empty() {
            out.key("tool_calls").list(|out| {
                for call in &outcome.calls {
                    out.object(|out| {
                        call.write_chat_members(&call.input_for_client(), out);
                        out.members(&call.extras);
                    });
                }
            });
        }
    }
}
