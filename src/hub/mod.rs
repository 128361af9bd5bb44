//! All servers as one MCP server, for clients of every revision.
//!
//! Invariant: each request has a stream of its own, and nothing but that stream is told of its
//! progress, its questions and its result. How the stream travels is the transport's business.

mod changes;
mod exchange;
mod line;
mod methods;
mod older;
mod search;
mod sessions;
mod table;
mod view;

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::HeaderMap;
use tokio_util::sync::CancellationToken;

pub use sessions::{Session, Sessions};
pub use view::View;

use crate::mcp::message::Message;
use crate::toolbox::{Caller, Toolbox};
use exchange::Parked;
use table::Table;

pub type Messages = BoxStream<'static, Message>;

pub struct Hub {
    pub sessions: Sessions,
    toolbox: Arc<Toolbox>,
    /// Calls to older servers that wait for a modern client to come back with an answer.
    parked: Table<Parked>,
    /// Approved calls that a modern server has asked to be repeated with more input.
    approved: Table<()>,
    closing: CancellationToken,
}

/// Whom a message comes from, and what they may see.
pub struct Visit {
    pub view: View,
    pub caller: Arc<Caller>,
    /// `None` for a modern client.
    pub session: Option<Arc<Session>>,
    /// Those of a modern request that has to repeat its marked arguments in them.
    pub headers: Option<HeaderMap>,
}

impl Hub {
    pub fn new(toolbox: Arc<Toolbox>) -> Arc<Self> {
        Arc::new(Self {
            sessions: Sessions::default(),
            toolbox,
            parked: Table::default(),
            approved: Table::default(),
            closing: CancellationToken::new(),
        })
    }

    /// For a request, all that is to be said about it. Dropping the stream cancels the request.
    pub fn receive(self: &Arc<Self>, visit: &Arc<Visit>, message: Message) -> Option<Messages> {
        match (message, &visit.session) {
            (Message::Request { id, method, params }, None) if method == "subscriptions/listen" => {
                return Some(self.clone().listen(visit.clone(), id, params).boxed());
            }
            (Message::Request { id, method, params }, _) => {
                return Some(self.clone().exchange(visit.clone(), id, method, params).boxed());
            }
            (Message::Reply { id, outcome }, Some(session)) => session.answered(&id, outcome),
            (Message::Notification { method, params }, Some(session))
                if method == "notifications/cancelled" =>
            {
                params.get("requestId").into_iter().for_each(|id| session.cancel(id));
            }
            (Message::Notification { method, .. }, Some(session))
                if method == "notifications/initialized" =>
            {
                session.state().is_initialized = true
            }
            _ => {}
        }
        None
    }

    /// Ends the streams and parked calls that have no end of their own, which a shutdown would wait for.
    pub fn close(&self) {
        self.closing.cancel();
        self.parked.clear();
    }

    /// Resolves when shutdown begins, for other endless streams that have to end with ours.
    pub async fn closed(&self) {
        self.closing.cancelled().await;
    }
}
