//! Carries a [`Peer`]'s messages to a remote server, over whichever HTTP transport it has.
//!
//! Invariant: a request counts as not sent only if no connection was made, or the server refused
//! it for its session or its login. One link is one session; the supervisor opens the next.

mod refusals;
mod streams;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method, Response, StatusCode};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use url::Url;

use super::authorized::SendError;
use super::{Authorized, Messages, headers};
use crate::json::Rope;
use crate::mcp::message::{Message, UNSUPPORTED_VERSION, own_id};
use crate::mcp::peer::Outgoing;
use crate::mcp::{MODERN, McpError, Peer, RpcError};
use crate::net::{IfStale, ResponseBody};
use crate::sync::lock;
use refusals::Failure;

const SHORT_WAIT: Duration = Duration::from_secs(5);

/// Why a link is of no more use.
#[derive(Clone)]
pub struct Ended {
    pub how: String,
    pub needs_person: bool,
}

pub struct Link {
    server: Authorized,
    peer: Arc<Peer>,
    state: Mutex<State>,
    ended: watch::Sender<Option<Ended>>,
}

#[derive(Default)]
struct State {
    /// A legacy session's id and revision.
    session: HeaderMap,
    is_old_sse: bool,
    /// Where HTTP+SSE posts go, once its stream is open.
    post_to: Option<Url>,
    streams: JoinSet<()>,
}

impl Link {
    pub fn new(server: Authorized, peer: Arc<Peer>, is_old_sse: bool) -> Arc<Self> {
        Arc::new(Self {
            server,
            peer,
            state: Mutex::new(State { is_old_sse, ..State::default() }),
            ended: watch::Sender::new(None),
        })
    }

    pub fn is_old_sse(&self) -> bool {
        lock(&self.state).is_old_sse
    }

    /// Requests under way go on afterwards, for as long as [`Self::run`] does.
    pub async fn ended(&self) -> Ended {
        let mut ended = self.ended.subscribe();
        let ended = ended.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.expect("we hold the sender")
    }

    pub async fn run(self: Arc<Self>) {
        let (mut posts, mut requests) = (JoinSet::new(), HashMap::<u64, AbortHandle>::new());
        loop {
            for outgoing in self.peer.outgoing().await {
                self.peer.wrote(outgoing.line.len());
                while posts.try_join_next().is_some() {}
                requests.retain(|_, post| !post.is_finished());
                match &outgoing.message {
                    Message::Request { id, .. } => requests.extend(
                        own_id(id).map(|id| (id, posts.spawn(self.clone().deliver(outgoing)))),
                    ),
                    // Nothing may overtake this one.
                    Message::Notification { method, .. }
                        if method == "notifications/initialized" =>
                    {
                        let _ = timeout(SHORT_WAIT, self.clone().deliver(outgoing)).await;
                        let mut state = lock(&self.state);
                        if !state.is_old_sse {
                            state.streams.spawn(self.clone().listen());
                        }
                    }
                    Message::Notification { method, params }
                        if method == "notifications/cancelled" =>
                    {
                        // In the modern era, hanging up is all there is to a cancellation.
                        params
                            .read("requestId")
                            .and_then(|id| requests.remove(&id))
                            .inspect(AbortHandle::abort);
                        if lock(&self.state).session.contains_key(headers::VERSION)
                            || self.is_old_sse()
                        {
                            posts.spawn(self.clone().deliver(outgoing));
                        }
                    }
                    _ => drop(posts.spawn(self.clone().deliver(outgoing))),
                }
            }
        }
    }

    /// Lets the server free the session.
    pub async fn close(&self) {
        let session = {
            let mut state = lock(&self.state);
            state.streams.abort_all();
            state.session.clone()
        };
        if session.contains_key(headers::SESSION) {
            let _ = timeout(Duration::from_secs(1), self.send(Method::DELETE, &session)).await;
        }
    }

    async fn deliver(self: Arc<Self>, outgoing: Outgoing) {
        let (id, method) = match &outgoing.message {
            Message::Request { id, method, .. } => (own_id(id), method.as_str()),
            _ => (None, ""),
        };
        if let (Err(failure), Some(id)) = (self.post_somehow(&outgoing, id, method).await, id) {
            self.peer.fail(id, failure.into());
        }
    }

    /// An opening gets a second try, if the first shows what the server wants.
    async fn post_somehow(
        self: &Arc<Self>,
        outgoing: &Outgoing,
        id: Option<u64>,
        method: &str,
    ) -> Result<(), Failure> {
        let first = match self.is_old_sse() && method == "initialize" {
            true => Err(Failure::NoEndpoint(String::new())),
            false => self.post(outgoing, id, method).await,
        };
        match (method, &first) {
            ("initialize", Err(Failure::NoEndpoint(_))) => self.open_old_sse().await?,
            // Replicas differ in the middle of an upgrade, and falling back would outlast that.
            ("server/discover", Err(Failure::Mcp(error))) if offers_our_revision(error) => {}
            _ => return first,
        }
        self.post(outgoing, id, method).await
    }

    async fn post(
        &self,
        outgoing: &Outgoing,
        id: Option<u64>,
        method: &str,
    ) -> Result<(), Failure> {
        let (mut extra, post_to) = self.session();
        let modern = headers::of(&outgoing.message);
        let params = outgoing.headers.iter().filter(|_| !modern.is_empty());
        extra.extend(params.filter_map(|(name, value)| {
            Some((HeaderName::try_from(name).ok()?, headers::encode(value)))
        }));
        extra.extend(modern);
        let has_session = extra.contains_key(headers::SESSION) || post_to.is_some();
        let if_stale = if method == "tools/call" { IfStale::Fail } else { IfStale::SendAgain };
        let url = post_to.as_ref().unwrap_or(&self.server.endpoint.url);
        let response = self
            .server
            .send(Method::POST, url, &extra, &outgoing.line, if_stale)
            .await
            .map_err(|error| self.lost(error, method))?;

        // Some servers refuse every notification, so only a request's refusal says anything.
        if id.is_some() && !response.status().is_success() {
            return Err(self.refusal(response, method, has_session).await);
        }
        if let Some(session) =
            response.headers().get(headers::SESSION).filter(|_| method == "initialize")
        {
            lock(&self.state).session.insert(headers::SESSION, session.clone());
        }
        match id.filter(|_| post_to.is_none() && response.status() != StatusCode::ACCEPTED) {
            Some(id) => {
                Ok(self.read_reply(Messages::new(response), id, method, has_session).await?)
            }
            None => {
                response.into_body().discard();
                Ok(())
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        extra: &HeaderMap,
    ) -> Result<Response<ResponseBody>, SendError> {
        self.server
            .send(method, &self.server.endpoint.url, extra, &Rope::default(), IfStale::SendAgain)
            .await
    }

    fn session(&self) -> (HeaderMap, Option<Url>) {
        let state = lock(&self.state);
        (state.session.clone(), state.post_to.clone())
    }

    fn session_lost(&self) -> McpError {
        self.end("has forgotten our session", false);
        McpError::NotSent
    }

    fn end(&self, how: &str, needs_person: bool) {
        self.ended.send_if_modified(|ended| {
            ended.is_none() && ended.replace(Ended { how: how.into(), needs_person }).is_none()
        });
    }
}

fn offers_our_revision(error: &McpError) -> bool {
    let McpError::Refused(RpcError { code: UNSUPPORTED_VERSION, data: Some(data), .. }) = error
    else {
        return false;
    };
    let supported = data.object().and_then(|data| data.read::<Vec<String>>("supported"));
    supported.is_some_and(|revisions| revisions.iter().any(|revision| revision == MODERN))
}
