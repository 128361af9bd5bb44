//! Tells a run's events as chunks of one completion.

use serde_json::json;

use super::completion::{Completion, write_choice, write_ending};
use crate::api::ApiError;
use crate::api::run::stream::{Narrator, PIECE_BYTES};
use crate::json::{Encode, Object, Raw, Text, Writer};
use crate::orchestrator::{Event, Outcome, Report, RunError, Step};
use crate::transcript::{Call, Delta};

const EXTRAS_BYTES: usize = 120 * 1024;
const REPORT_BYTES: usize = 48 * 1024;

pub struct Chunks {
    completion: Completion,
    wants_usage: bool,
    shows_steps: bool,
    out: Writer,
}

impl Narrator for Chunks {
    fn out(&mut self) -> &mut Writer {
        &mut self.out
    }

    fn tell(&mut self, event: Result<Event, RunError>) {
        match event {
            Ok(
                Event::Accepted
                | Event::Waiting(_)
                | Event::NoLongerWaiting
                | Event::Recap(_)
                | Event::Delta(Delta::Native(_)),
            ) => {}
            Ok(Event::Step(step)) => self.step(step),
            Ok(Event::Delta(Delta::Text { text, logprobs })) => {
                self.text("content", &text, logprobs)
            }
            Ok(Event::Delta(Delta::Refusal(text))) => self.text("refusal", &text, None),
            Ok(Event::Delta(Delta::Reasoning { field, text })) => self.text(field, &text, None),
            Ok(Event::Delta(Delta::Audio(audio))) => {
                self.delta(|out| out.field("audio", &audio.on_one_line()))
            }
            Ok(Event::Finished(outcome)) => self.finish(*outcome),
            Err(error) => {
                let mut reply = ApiError::from(error).body;
                fit(&mut reply.toolmux);
                write_event(&mut self.out, |out| out.value(&Raw::of(&reply)));
                self.end();
            }
        }
    }
}

impl Chunks {
    pub fn new(completion: Completion, wants_usage: bool, shows_steps: bool) -> Self {
        let mut chunks = Self { completion, wants_usage, shows_steps, out: Writer::default() };
        chunks.delta(|out| {
            out.field("role", "assistant");
            out.field("content", "");
        });
        chunks
    }

    /// As a comment, which every client skips.
    fn step(&mut self, step: Step) {
        let told = match step {
            _ if !self.shows_steps => return,
            Step::Calling(call) => json!({"call": call}),
            Step::Called { call, status, elapsed_ms, result } => {
                json!({"call": call, "status": status, "elapsed_ms": elapsed_ms, "result_bytes": result.decoded_len(), "result_preview": result.start(200)})
            }
            _ => return,
        };
        self.out.framing(&format!(": step {told}\n\n"));
    }

    fn text(&mut self, field: &str, text: &Text, mut logprobs: Option<Raw>) {
        for piece in text.pieces(PIECE_BYTES) {
            self.choice(|out| {
                out.key("delta").object(|out| out.field(field, &piece));
                out.optional(
                    "logprobs",
                    logprobs.take().map(|logprobs| logprobs.on_one_line()).as_ref(),
                );
                out.field("finish_reason", &Raw::NULL);
            });
        }
    }

    /// SDKs join whatever comes twice, so the id and the name come once, and indexes start at 0.
    fn call(&mut self, index: usize, call: &Call) {
        for (at, piece) in call.input_for_client().pieces(PIECE_BYTES).enumerate() {
            let members = |out: &mut Writer| {
                out.field("index", &index);
                match at {
                    0 => {
                        call.write_chat_members(&piece, out);
                        out.members(&call.extras);
                    }
                    _ => out
                        .key(call.chat_keys().0)
                        .object(|out| out.field(call.chat_keys().1, &piece)),
                }
            };
            self.delta(|out| out.key("tool_calls").list(|out| out.object(members)));
        }
    }

    /// What would break Open WebUI follows in pieces, also from a block with an `index`. Nothing
    /// shorter does, because OpenAI's SDK for Node keeps only the last piece.
    fn extras(&mut self, extras: &Object) {
        if extras.iter().map(|(_, value)| value.as_str().len()).sum::<usize>() <= EXTRAS_BYTES {
            return self.delta(|out| out.members(extras));
        }
        let (mut head, mut later) = (extras.clone(), Vec::new());
        for (key, value) in extras.iter().filter(|(_, value)| is_long(value)) {
            if let Some(blocks) = value.list() {
                let shortened = |raw: Raw| {
                    let Some(mut block) = raw.object().filter(|block| block.get("index").is_some())
                    else {
                        return raw;
                    };
                    let labels =
                        ["type", "index"].map(|label| Some((label, block.get(label)?.clone())));
                    for (field, piece) in take_long_texts(&mut block) {
                        let more =
                            Object::of(labels.iter().flatten().cloned().chain([(&*field, piece)]));
                        later.push((key.to_owned(), Writer::raw_list(&[more.into_raw()])));
                    }
                    block.into_raw()
                };
                head.set(
                    key,
                    Writer::raw_list(&blocks.into_iter().map(shortened).collect::<Vec<_>>()),
                );
            }
        }
        later.extend(take_long_texts(&mut head));
        self.delta(|out| out.members(&head));
        later.iter().for_each(|(key, piece)| self.delta(|out| out.field(key, piece)));
    }

    fn finish(&mut self, mut outcome: Outcome) {
        if !outcome.message_extras.is_empty() {
            self.extras(&outcome.message_extras);
        }
        outcome.calls.iter().enumerate().for_each(|(index, call)| self.call(index, call));
        fit(&mut outcome.report);
        self.chunk(|out| {
            write_choice(out, |out| {
                out.field("delta", &Raw::EMPTY_OBJECT);
                out.field("finish_reason", &outcome.finish_reason);
            });
            write_ending(&outcome, out);
        });
        // Last of all, or SDKs lose it; and only when asked for, because it has no choice to index.
        if let Some(usage) = outcome.usage.filter(|_| self.wants_usage) {
            self.chunk(|out| {
                out.key("choices").list(|_| {});
                out.field("usage", &usage.on_one_line());
            });
        }
        self.end();
    }

    fn end(&mut self) {
        self.out.framing("data: [DONE]\n\n");
    }

    fn delta(&mut self, members: impl FnOnce(&mut Writer)) {
        self.choice(|out| {
            out.key("delta").object(members);
            out.field("finish_reason", &Raw::NULL);
        });
    }

    fn choice(&mut self, members: impl FnOnce(&mut Writer)) {
        self.chunk(|out| write_choice(out, members));
    }

    fn chunk(&mut self, members: impl FnOnce(&mut Writer)) {
        let completion = &self.completion;
        write_event(&mut self.out, |out| {
            out.object(|out| {
                completion.write(out);
                members(out);
            });
        });
    }
}

fn is_long(value: &Raw) -> bool {
    value.as_str().len() > PIECE_BYTES
}

/// Leaves them empty, and gives their pieces under their keys.
fn take_long_texts(members: &mut Object) -> Vec<(String, Raw)> {
    let long = members.iter().filter(|(_, value)| is_long(value));
    let texts: Vec<_> =
        long.filter_map(|(key, value)| Some((key.to_owned(), value.text()?))).collect();
    texts.iter().for_each(|(key, _)| members.set(key, Text::EMPTY.raw().clone()));
    let pieces = |(key, text): (String, Text)| {
        text.pieces(PIECE_BYTES).map(move |piece| (key.clone(), piece.raw().clone()))
    };
    texts.into_iter().flat_map(pieces).collect()
}

fn write_event(out: &mut Writer, value: impl FnOnce(&mut Writer)) {
    out.framing("data: ");
    value(out);
    out.framing("\n\n");
}

fn fit(report: &mut Option<Report>) {
    if let Some(report) = report
        .as_mut()
        .filter(|report| report.calls.len() > 8 && report.to_raw().as_str().len() > REPORT_BYTES)
    {
        report.abridge();
    }
}
