//! Sends a run's events as server-sent events, in whichever API.
//!
//! Invariant: no output waits for later output, but all that are ready leave in one write.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::Frame;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_stream::StreamExt;

use super::Events;
use crate::api::ApiError;
use crate::json::Writer;
use crate::orchestrator::{Event, NO_LONGER_WAITING, RunError};

/// Open WebUI breaks on a line of over 128 KiB, and escaping can make text six times as long.
pub const PIECE_BYTES: usize = 16 * 1024;
const KEEP_ALIVE: Duration = Duration::from_secs(3);
/// How long the head of a reply, which says nothing yet, may wait to leave with the first words.
const HEAD_WAIT: Duration = Duration::from_millis(10);
const BATCH_BYTES: usize = 32 * 1024;

/// Puts events in the words of one API.
pub trait Narrator: Unpin + Send + 'static {
    fn tell(&mut self, event: Result<Event, RunError>);

    /// What has been told, and not yet sent.
    fn out(&mut self) -> &mut Writer;
}

/// Answers only once the upstream has, so that an early refusal keeps its status.
pub async fn respond(
    mut narrator: impl Narrator,
    mut events: impl Events,
) -> Result<Response, ApiError> {
    let first = loop {
        match events.next().await.transpose()? {
            Some(step @ Event::Step(_)) => narrator.tell(Ok(step)),
            news => break news,
        }
    };
    let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut body = EventBody {
        events,
        narrator,
        keep_alive,
        has_sent: false,
        has_ended: false,
        is_spent: false,
    };
    let has_news = !matches!(first, Some(Event::Accepted));
    body.tell(first.map(Ok));
    if !has_news {
        let _ = timeout(HEAD_WAIT, body.hear_something()).await;
    }
    Ok(event_stream(Body::new(body)))
}

/// With the headers that keep caches and nginx from holding events back.
pub fn event_stream(body: Body) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers.map(|(name, value)| (name, HeaderValue::from_static(value))), body).into_response()
}

struct EventBody<E, N> {
    events: E,
    narrator: N,
    keep_alive: Interval,
    /// Since the last tick.
    has_sent: bool,
    has_ended: bool,
    is_spent: bool,
}

impl<E: Events, N: Narrator> EventBody<E, N> {
    fn tell(&mut self, event: Option<Result<Event, RunError>>) {
        self.has_ended = matches!(event, None | Some(Err(_) | Ok(Event::Finished(_))));
        self.narrator.out().reserve();
        match event {
            Some(Ok(Event::Waiting(notice))) => self.comment(&notice),
            Some(Ok(Event::NoLongerWaiting)) => self.comment(NO_LONGER_WAITING),
            Some(event) => self.narrator.tell(event),
            None => {}
        }
    }

    async fn hear_something(&mut self) {
        let opening = self.narrator.out().len();
        while !self.has_ended && self.narrator.out().len() == opening {
            let event = self.events.next().await;
            self.tell(event);
        }
    }

    fn comment(&mut self, text: &str) {
        self.narrator.out().framing(&format!(": {text}\n\n"));
    }
}

impl<E: Events, N: Narrator> HttpBody for EventBody<E, N> {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let this = self.get_mut();
        while !this.has_ended
            && this.narrator.out().len() < BATCH_BYTES
            && let Poll::Ready(event) = Pin::new(&mut this.events).poll_next(context)
        {
            this.tell(event);
        }
        let out = this.narrator.out();
        while out.is_empty() {
            if this.has_ended {
                return Poll::Ready(None);
            }
            std::task::ready!(this.keep_alive.poll_tick(context));
            if !std::mem::take(&mut this.has_sent) {
                return Poll::Ready(Some(Ok(Frame::data(Bytes::from_static(b": keep-alive\n\n")))));
            }
        }
        (this.has_sent, this.is_spent) = (true, this.has_ended);
        Poll::Ready(Some(Ok(Frame::data(out.take()))))
    }

    fn is_end_stream(&self) -> bool {
        self.is_spent
    }
}
