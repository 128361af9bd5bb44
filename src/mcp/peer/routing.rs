//! Hands what a server says or asks of its own accord to the call that it belongs to.

use super::{Heard, Listener, Peer, State};
use crate::json::{Object, Raw};
use crate::mcp::message::{INTERNAL_ERROR, Message, Outcome, own_id};
use crate::mcp::{Question, RpcError};
use crate::sync::lock;

/// Our ids begin at 1.
const NO_CALL: u64 = 0;

impl State {
    pub(super) fn listeners(&self) -> impl DoubleEndedIterator<Item = &Listener> {
        self.waiting.values().filter_map(|waiter| waiter.listener.as_ref())
    }

    /// The call to hand a message to, and whether it is sure to be for that call's client.
    fn addressee(&self, during: Option<u64>) -> Option<(&Listener, bool)> {
        if let Some(id) = during {
            return Some((self.waiting.get(&id)?.listener.as_ref()?, true));
        }
        let latest = self.listeners().next_back()?;
        let is_no_rival = |other: &Listener| {
            let presences = other.presence.as_ref().zip(latest.presence.as_ref());
            other.client == latest.client
                || presences.is_some_and(|(other, latest)| other.gives_way_to(latest))
        };
        Some((latest, self.abandoned.is_none() && self.listeners().all(is_no_rival)))
    }

    /// The answer, if it can be given at once.
    pub(super) fn route_question(
        &self,
        id: &Raw,
        method: String,
        params: Object,
        during: Option<u64>,
    ) -> Option<Outcome> {
        match method.as_str() {
            "ping" => return Some(Ok(Raw::EMPTY_OBJECT)),
            Question::ELICITATION | "sampling/createMessage" => {}
            // A server that prints what it reads would otherwise have us answer our own request.
            _ if [
                "tools/",
                "resources/",
                "prompts/",
                "server/",
                "subscriptions/",
                "initialize",
            ]
            .iter()
            .any(|ours| method.starts_with(ours)) =>
            {
                return None;
            }
            _ => return Some(Err(RpcError::no_such_method())),
        }
        let handed = self.addressee(during).is_some_and(|(listener, is_for_this_call)| {
            listener
                .inbox
                .try_send(Heard::Question {
                    id: id.clone(),
                    question: Question { method, params, is_for_this_call },
                })
                .is_ok()
        });
        (!handed).then(|| {
            Err(RpcError::new(
                INTERNAL_ERROR,
                "No call is in flight whose caller could answer this.",
            ))
        })
    }

    /// A modern server ends a subscription of ours this way, and an older one a question of its own.
    pub(super) fn route_cancellation(&mut self, id: &Raw) {
        let is_subscription =
            |id: &u64| self.waiting.get(id).is_some_and(|waiter| waiter.is_subscription);
        match own_id(id).filter(is_subscription) {
            Some(id) => self.settle(id, Ok(Raw::EMPTY_OBJECT)),
            None => self.listeners().for_each(|listener| {
                let _ = listener.inbox.try_send(Heard::Withdrawn { id: id.clone() });
            }),
        }
    }

    pub(super) fn route_note(&self, method: String, params: Object, during: Option<u64>) {
        let addressee = match method.as_str() {
            "notifications/progress" => {
                params.get("progressToken").and_then(own_id).and_then(|id| self.addressee(Some(id)))
            }
            "notifications/message" => self.addressee(during),
            _ => None,
        };
        if let Some((listener, true)) = addressee {
            let _ = listener.inbox.try_send(Heard::Note { method, params });
        }
    }
}

/// A question of the server's that is being answered.
pub struct OpenQuestion<'a> {
    peer: &'a Peer,
    id: Raw,
    /// Until it is answered.
    question: Option<Question>,
}

impl<'a> OpenQuestion<'a> {
    pub fn new(peer: &'a Peer, id: Raw, question: &Question) -> Self {
        Self { peer, id, question: Some(question.clone()) }
    }

    /// The server no longer wants an answer.
    pub fn withdraw(mut self) {
        self.question = None;
    }

    pub fn answer(mut self, outcome: Outcome) {
        self.question = None;
        let _ = self.peer.send(
            &mut lock(&self.peer.state),
            Message::Reply { id: self.id.clone(), outcome },
            Vec::new(),
        );
    }
}

impl Drop for OpenQuestion<'_> {
    /// The call that it was handed to has ended. If it may be another call's, that one gets it.
    fn drop(&mut self) {
        if let Some(Question { method, params, is_for_this_call }) = self.question.take() {
            self.peer.receive(
                Message::Request { id: self.id.clone(), method, params },
                is_for_this_call.then_some(NO_CALL),
            );
        }
    }
}
