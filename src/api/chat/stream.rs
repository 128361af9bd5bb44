//! Sends a run's events as chunks of one completion.
//!
//! Invariant: no event waits for a later one, but all that are ready leave in one write.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::Frame;
use serde_json::json;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_stream::{Stream, StreamExt};

use super::completion::{Completion, write_choice, write_ending};
use super::pace::Pace;
use crate::api::ApiError;
use crate::json::{Raw, Text, Writer};
use crate::orchestrator::{Event, Outcome, Report, RunError, Step};
use crate::transcript::{Call, Delta};

const KEEP_ALIVE: Duration = Duration::from_secs(3);
const BATCH_BYTES: usize = 32 * 1024;
/// Open WebUI breaks on a line of over 128 KiB, and escaping can make text six times as long.
const PIECE_BYTES: usize = 16 * 1024;
const REPORT_BYTES: usize = 48 * 1024;

/// Answers only once the upstream has, so that an early refusal keeps its status.
pub async fn respond<E>(
    completion: Completion,
    wants_usage: bool,
    shows_steps: bool,
    mut events: E,
) -> Result<Response, ApiError>
where
    E: Stream<Item = Result<Event, RunError>> + Unpin + Send + 'static,
{
    let first = (&mut events)
        .filter(|event| !matches!(event, Ok(Event::Step(_))))
        .next()
        .await
        .transpose()?;
    let mut chunks =
        Chunks { completion, wants_usage, shows_steps, out: Writer::default(), has_ended: false };
    chunks.delta(|out| {
        out.field("role", "assistant");
        out.field("content", "");
    });
    first.into_iter().for_each(|event| chunks.event(Ok(event)));

    let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let body =
        Body::new(ChunkBody { events, chunks, keep_alive, pace: Pace::new(), has_sent: false });
    Ok(([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")], body).into_response())
}

struct ChunkBody<E> {
    events: E,
    chunks: Chunks,
    keep_alive: Interval,
    pace: Pace,
    /// Since the last tick.
    has_sent: bool,
}

impl<E: Stream<Item = Result<Event, RunError>> + Unpin> HttpBody for ChunkBody<E> {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let this = self.get_mut();
        std::task::ready!(this.pace.poll_ready(context));
        while !this.chunks.has_ended && this.chunks.out.len() < BATCH_BYTES {
            match Pin::new(&mut this.events).poll_next(context) {
                Poll::Ready(Some(event)) => this.chunks.event(event),
                Poll::Ready(None) => this.chunks.has_ended = true,
                Poll::Pending => break,
            }
        }
        while this.chunks.out.is_empty() {
            if this.chunks.has_ended {
                return Poll::Ready(None);
            }
            std::task::ready!(this.keep_alive.poll_tick(context));
            if !std::mem::take(&mut this.has_sent) {
                return Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(b": keep-alive\n\n")))));
            }
        }
        this.has_sent = true;
        // A full batch has gathered enough already.
        if this.chunks.out.len() < BATCH_BYTES && !this.chunks.has_ended {
            this.pace.wrote();
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut this.chunks.out).into_bytes()))))
    }

    fn is_end_stream(&self) -> bool {
        self.chunks.has_ended && self.chunks.out.is_empty()
    }
}

struct Chunks {
    completion: Completion,
    wants_usage: bool,
    shows_steps: bool,
    out: Writer,
    has_ended: bool,
}

impl Chunks {
    fn event(&mut self, event: Result<Event, RunError>) {
        match event {
            Ok(Event::Accepted) => {}
            Ok(Event::Step(step)) => self.step(step),
            Ok(Event::Waiting(notice)) => self.out.framing(&format!(": {notice}\n\n")),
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

    fn finish(&mut self, mut outcome: Outcome) {
        if !outcome.message_extras.is_empty() {
            self.delta(|out| out.members(&outcome.message_extras));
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
        self.has_ended = true;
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
                completion.write("chat.completion.chunk", out);
                members(out);
            });
        });
    }
}

fn write_event(out: &mut Writer, value: impl FnOnce(&mut Writer)) {
    out.framing("data: ");
    value(out);
    out.framing("\n\n");
}

fn fit(report: &mut Option<Report>) {
    if let Some(report) = report
        .as_mut()
        .filter(|report| report.calls.len() > 8 && Raw::of(report).as_str().len() > REPORT_BYTES)
    {
        report.abridge();
    }
}
