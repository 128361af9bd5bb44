//! One JSON-RPC conversation: matches replies to requests, and the server's own messages to the
//! calls that they belong to.
//!
//! Invariant: every request ends exactly once, and is reported as not sent only when the server
//! provably never read it. Nothing that may belong to one client's call is given to another's.

mod routing;

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use super::message::{Message, own_id};
use super::{McpError, Presence, Question};
use crate::json::{Object, Raw, Rope, Writer};
use crate::sync::lock;
pub(super) use routing::OpenQuestion;

/// What may wait for a server that is not reading.
const MAX_BACKLOG_BYTES: u64 = 128 << 20;

type OnUpdate = Box<dyn Fn(String) + Send + Sync>;

#[derive(Default)]
pub struct Peer {
    state: Mutex<State>,
    has_outgoing: Notify,
    /// A message came or a request ended.
    progress: Notify,
    lists_changed: Notify,
    call_abandoned: Notify,
    on_resource_update: Option<OnUpdate>,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: BTreeMap<u64, Waiter>,
    outgoing: Vec<Outgoing>,
    /// Positions in the stream of bytes that goes to the server.
    queued: u64,
    written: u64,
    /// The highest id that the server has replied to.
    last_answered: u64,
    /// The latest call that we gave up on and the server has not answered, and when it was sent.
    abandoned: Option<(u64, Instant)>,
    closed: bool,
}

pub(super) struct Outgoing {
    pub message: Message,
    /// The message, with a line break.
    pub line: Rope,
    pub headers: Vec<(String, String)>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Raw, McpError>>,
    starts_at: u64,
    /// Only a call has one.
    listener: Option<Listener>,
    is_subscription: bool,
}

pub(super) struct Listener {
    pub client: i64,
    pub presence: Option<Arc<Presence>>,
    pub inbox: mpsc::Sender<Heard>,
}

pub(super) enum Heard {
    Note {
        method: String,
        params: Object,
    },
    Question {
        id: Raw,
        question: Question,
    },
    /// The question with this id, whichever call has it.
    Withdrawn {
        id: Raw,
    },
}

/// A moment in the conversation, to ask later what has happened since.
#[derive(Clone, Copy)]
pub struct Mark {
    last_id: u64,
}

impl Peer {
    /// `on_resource_update` is given the URI.
    pub fn new(on_resource_update: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { on_resource_update: Some(Box::new(on_resource_update)), ..Self::default() }
    }

    /// Sends at once.
    pub fn request(&self, method: &str, params: Object) -> Reply<'_> {
        self.send_request(method, |_| params, Vec::new(), None)
    }

    /// A request that sets the server to work. Dropping its reply cancels it.
    pub(super) fn call(
        &self,
        method: &str,
        params: impl FnOnce(u64) -> Object,
        headers: Vec<(String, String)>,
        listener: Listener,
    ) -> Reply<'_> {
        self.send_request(method, params, headers, Some(listener))
    }

    pub fn notify(&self, method: &str, params: Object) {
        let _ =
            self.send(&mut lock(&self.state), Message::notification(method, params), Vec::new());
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
        lock(&self.state).listeners().next().is_some()
    }

    /// Waits for the calls that were in flight at `mark`.
    pub async fn calls_ended(&self, mark: Mark) {
        self.until(|state| {
            !state.waiting.range(..=mark.last_id).any(|(_, waiter)| waiter.listener.is_some())
        })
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
    pub async fn lists_changed(&self) {
        self.lists_changed.notified().await;
    }

    /// Has the lists read again, as a notice of a change would.
    pub(super) fn doubt_lists(&self) {
        self.lists_changed.notify_one();
    }

    pub async fn call_abandoned(&self) {
        self.call_abandoned.notified().await;
    }

    /// `during` is the request on whose own stream the message came, where a transport has those.
    pub(super) fn receive(&self, message: Message, during: Option<u64>) {
        let mut state = lock(&self.state);
        match message {
            Message::Reply { id, outcome } => own_id(&id)
                .or(during)
                .into_iter()
                .for_each(|id| state.settle(id, outcome.clone().map_err(McpError::Refused))),
            Message::Request { id, method, params } => {
                if let Some(outcome) = state.route_question(&id, method, params, during) {
                    let _ = self.send(&mut state, Message::Reply { id, outcome }, Vec::new());
                }
            }
            Message::Notification { method, .. } if method.ends_with("/list_changed") => {
                self.lists_changed.notify_one()
            }
            Message::Notification { method, params }
                if method == "notifications/resources/updated" =>
            {
                self.on_resource_update
                    .iter()
                    .zip(params.read("uri"))
                    .for_each(|(tell, uri)| tell(uri));
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                params.get("requestId").into_iter().for_each(|id| state.route_cancellation(id));
            }
            Message::Notification { method, params } => state.route_note(method, params, during),
        }
        self.progress.notify_waiters();
    }

    pub(super) fn fail(&self, id: u64, error: McpError) {
        if let Some(waiter) = lock(&self.state).waiting.remove(&id) {
            let _ = waiter.reply.send(Err(error));
        }
        self.progress.notify_waiters();
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        lock(&self.state).waiting.contains_key(&id)
    }

    /// For the transport to write in this order.
    pub(super) async fn outgoing(&self) -> Vec<Outgoing> {
        self.has_outgoing.notified().await;
        std::mem::take(&mut lock(&self.state).outgoing)
    }

    pub(super) fn wrote(&self, bytes: usize) {
        lock(&self.state).written += bytes as u64;
    }

    fn send_request(
        &self,
        method: &str,
        params: impl FnOnce(u64) -> Object,
        headers: Vec<(String, String)>,
        listener: Option<Listener>,
    ) -> Reply<'_> {
        let (reply, receiver) = oneshot::channel();
        let mut state = lock(&self.state);
        state.last_id += 1;
        let (id, starts_at) = (state.last_id, state.queued);
        let is_subscription = method == "subscriptions/listen";
        let is_cancellable = listener.is_some() || is_subscription;
        match self.send(
            &mut state,
            Message::Request { id: Raw::of(&id), method: method.into(), params: params(id) },
            headers,
        ) {
            Ok(()) => drop(
                state.waiting.insert(id, Waiter { reply, starts_at, listener, is_subscription }),
            ),
            Err(error) => drop(reply.send(Err(error))),
        }
        Reply { peer: self, id, is_cancellable, sent_at: Instant::now(), receiver }
    }

    fn send(
        &self,
        state: &mut State,
        message: Message,
        headers: Vec<(String, String)>,
    ) -> Result<(), McpError> {
        if state.closed {
            return Err(McpError::NotSent);
        }
        if state.queued - state.written > MAX_BACKLOG_BYTES {
            return Err(McpError::Unusable(
                "is not reading its input, so the request was not sent".into(),
            ));
        }
        let line = Writer::build(|out| {
            message.write(out);
            out.framing("\n");
        });
        state.queued += line.len() as u64;
        state.outgoing.push(Outgoing { message, line: line.into_rope(), headers });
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

pub struct Reply<'a> {
    peer: &'a Peer,
    id: u64,
    is_cancellable: bool,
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
        let Some(waiter) = waiter.filter(|_| self.is_cancellable) else { return };
        self.peer.notify("notifications/cancelled", Object::of([("requestId", Raw::of(&self.id))]));
        if waiter.listener.is_some() {
            lock(&self.peer.state).abandoned = Some((self.id, self.sent_at));
            self.peer.call_abandoned.notify_one();
            self.peer.progress.notify_waiters();
        }
    }
}
