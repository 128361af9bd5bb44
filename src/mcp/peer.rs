//! One JSON-RPC conversation: matches replies to requests, and answers the server's own.
//!
//! Invariant: every request ends exactly once, and is reported as not sent only when the server
//! provably never read it.

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::McpError;
use super::message::{METHOD_NOT_FOUND, Message};
use crate::json::{Raw, Writer};
use crate::sync::lock;

/// What may wait for a server that is not reading.
const MAX_BACKLOG_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub struct Peer {
    state: Mutex<State>,
    has_outgoing: Notify,
    /// A message came or a request ended.
    progress: Notify,
    tools_changed: Notify,
    call_abandoned: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: BTreeMap<u64, Waiter>,
    outgoing: Vec<Bytes>,
    /// Positions in the stream of bytes that goes to the server.
    queued: u64,
    written: u64,
    /// The highest id that the server has replied to.
    last_answered: u64,
    /// When the latest call was sent that we gave up on and the server has not answered.
    abandoned: Option<(u64, Instant)>,
    closed: bool,
}

struct Waiter {
    reply: oneshot::Sender<Result<Raw, McpError>>,
    starts_at: u64,
    is_call: bool,
}

/// A moment in the conversation, to ask later what has happened since.
#[derive(Clone, Copy)]
pub struct Mark {
    last_id: u64,
}

impl Peer {
    /// Sends at once. Dropping the reply to a tool call cancels the call.
    pub fn request(&self, method: &str, params: &Raw) -> Reply<'_> {
        let (reply, receiver) = oneshot::channel();
        let mut state = lock(&self.state);
        state.last_id += 1;
        let (id, starts_at) = (state.last_id, state.queued);
        let sent = self.send(&mut state, |out| {
            out.field("id", &id);
            out.field("method", method);
            out.field("params", params);
        });
        match sent {
            Ok(()) => drop(
                state
                    .waiting
                    .insert(id, Waiter { reply, starts_at, is_call: method == "tools/call" }),
            ),
            Err(error) => drop(reply.send(Err(error))),
        }
        Reply { peer: self, id, sent_at: Instant::now(), receiver }
    }

    pub fn notify(&self, method: &str, params: Option<&Raw>) {
        let _ = self.send(&mut lock(&self.state), |out| {
            out.field("method", method);
            out.optional("params", params);
        });
    }

    /// Ends every request. The server never read the last `unread` bytes written to it.
    pub fn close(&self, how: &str, unread: u64) {
        let mut state = lock(&self.state);
        state.closed = true;
        let read = state.written.saturating_sub(unread);
        for waiter in std::mem::take(&mut state.waiting).into_values() {
            let error = if waiter.starts_at >= read {
                McpError::NotSent
            } else {
                McpError::Lost(how.into())
            };
            let _ = waiter.reply.send(Err(error));
        }
        self.progress.notify_waiters();
    }

    pub fn mark(&self) -> Mark {
        Mark { last_id: lock(&self.state).last_id }
    }

    pub fn has_calls(&self) -> bool {
        lock(&self.state).waiting.values().any(|waiter| waiter.is_call)
    }

    /// Waits for the tool calls that were in flight at `mark`.
    pub async fn calls_ended(&self, mark: Mark) {
        self.until(|state| !state.waiting.range(..=mark.last_id).any(|(_, waiter)| waiter.is_call))
            .await;
    }

    /// Waits for a reply to any request that was sent after `mark`.
    pub async fn answered_since(&self, mark: Mark) {
        self.until(|state| state.last_answered > mark.last_id).await;
    }

    /// When the call began that the server may still be working on, though nobody waits for it.
    pub fn busy_since(&self) -> Option<Instant> {
        lock(&self.state).abandoned.map(|(_, sent_at)| sent_at)
    }

    /// Any number of notices since the last wait count as one.
    pub async fn tools_changed(&self) {
        self.tools_changed.notified().await;
    }

    pub async fn call_abandoned(&self) {
        self.call_abandoned.notified().await;
    }

    pub(super) fn receive(&self, message: Message) {
        let mut state = lock(&self.state);

        match message {
            Message::Reply { id, outcome } => state.settle(id, outcome.map_err(McpError::Refused)),
            Message::Request { id, method } => {
                drop(self.send(&mut state, |out| answer(out, &id, &method)))
            }
            Message::Notification { method } if method == "notifications/tools/list_changed" => {
                self.tools_changed.notify_one();
            }
            Message::Notification { .. } => {}
        }
        self.progress.notify_waiters();
    }

    pub(super) fn fail(&self, id: u64, why: String) {
        lock(&self.state).settle(id, Err(McpError::Unusable(why)));
        self.progress.notify_waiters();
    }

    /// Whole lines, for the transport to write in this order.
    pub(super) async fn outgoing(&self) -> Vec<Bytes> {
        self.has_outgoing.notified().await;
        std::mem::take(&mut lock(&self.state).outgoing)
    }

    pub(super) fn wrote(&self, bytes: usize) {
        lock(&self.state).written += bytes as u64;
    }

    fn send(&self, state: &mut State, members: impl FnOnce(&mut Writer)) -> Result<(), McpError> {
        if state.closed {
            return Err(McpError::NotSent);
        }
        if state.queued - state.written > MAX_BACKLOG_BYTES {
            return Err(McpError::Unusable(
                "is not reading its input, so the request was not sent".into(),
            ));
        }
        let line = Writer::build(|out| {
            out.object(|out| {
                out.field("jsonrpc", "2.0");
                members(out);
            });
            out.framing("\n");
        });
        state.queued += line.len() as u64;
        state.outgoing.push(line.into_bytes());
        self.has_outgoing.notify_one();
        Ok(())
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let progress = self.progress.notified();
            if holds(&lock(&self.state)) {
                return;
            }
            progress.await;
        }
    }
}

impl State {
    /// A reply that nobody awaits is the late answer to a cancelled call, and is dropped.
    fn settle(&mut self, id: u64, outcome: Result<Raw, McpError>) {
        self.last_answered = self.last_answered.max(id.min(self.last_id));
        self.abandoned.take_if(|(abandoned, _)| *abandoned <= id);
        if let Some(waiter) = self.waiting.remove(&id) {
            let _ = waiter.reply.send(outcome);
        }
    }
}

/// We declare no capabilities, so `ping` is all that a server may ask.
fn answer(out: &mut Writer, id: &Raw, method: &str) {
    out.field("id", id);
    match method {
        "ping" => out.field("result", &Raw::EMPTY_OBJECT),
        _ => {
            let error =
                serde_json::json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
            out.field("error", &Raw::of(&error));
        }
    }
}

pub struct Reply<'a> {
    peer: &'a Peer,
    id: u64,
    sent_at: Instant,
    receiver: oneshot::Receiver<Result<Raw, McpError>>,
}

impl Future for Reply<'_> {
    type Output = Result<Raw, McpError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = pin!(&mut self.receiver).poll(context);
        reply.map(|reply| reply.expect("a waiter is only dropped unanswered by its own `Reply`"))
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        let waiter = lock(&self.peer.state).waiting.remove(&self.id);
        if waiter.is_some_and(|waiter| waiter.is_call) {
            lock(&self.peer.state).abandoned = Some((self.id, self.sent_at));
            let params = Writer::raw_object(|out| out.field("requestId", &self.id));
            self.peer.notify("notifications/cancelled", Some(&params));
            self.peer.call_abandoned.notify_one();
            self.peer.progress.notify_waiters();
        }
    }
}
