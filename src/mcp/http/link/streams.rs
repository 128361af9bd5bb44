//! Reads what a remote server sends back: a request's reply, and the streams that stay open.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, Method, StatusCode};
use tokio::time::sleep;

use super::{Link, refusals::is_about_session};
use crate::backoff::Backoff;
use crate::mcp::McpError;
use crate::mcp::http::authorized::SendError;
use crate::mcp::http::{Messages, headers, old_sse};
use crate::mcp::message::Message;
use crate::net::{EventReader, NetError};
use crate::oauth::OAuthError;
use crate::sync::lock;

const SHORTEST_RETRY: Duration = Duration::from_millis(100);
const RECONNECT: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

enum NoStream {
    Answered(StatusCode),
    Unsent(SendError),
}

impl Link {
    pub(super) async fn read_reply(
        &self,
        mut stream: Messages,
        id: u64,
        method: &str,
        has_session: bool,
    ) -> Result<(), McpError> {
        loop {
            let broke = match stream.next().await {
                Ok(Some(messages)) => {
                    for mut message in messages {
                        if let Message::Reply { outcome: Err(error), .. } = &mut message {
                            error.message = self.server.mask(&error.message);
                        }
                        match &message {
                            Message::Reply { outcome: Err(error), .. }
                                if has_session
                                    && is_about_session(&error.message)
                                    && self.is_forgotten(StatusCode::OK).await =>
                            {
                                return Err(self.session_lost());
                            }
                            Message::Reply { outcome: Ok(result), .. }
                                if method == "initialize" =>
                            {
                                let revision = result
                                    .object()
                                    .and_then(|result| result.read::<String>("protocolVersion"));
                                lock(&self.state).session.extend(revision.map(|revision| {
                                    (headers::VERSION, headers::encode(&revision))
                                }));
                            }
                            _ => {}
                        }
                        self.peer.receive(message, Some(id));
                    }
                    if self.peer.awaits(id) {
                        continue;
                    }
                    stream.discard();
                    return Ok(());
                }
                Ok(None) if stream.events.is_none() => {
                    return Err(McpError::Unusable(
                        "sent a reply that is not MCP; check its `url`".into(),
                    ));
                }
                Ok(None) => "closed its reply before the result".to_owned(),
                Err(error @ NetError::TooLarge(_)) => {
                    return Err(McpError::Unusable(error.to_string()));
                }
                Err(error) => error.to_string(),
            };
            // A legacy server may close a stream on purpose, to be asked for the rest later.
            let is_resumable =
                stream.events.as_ref().is_some_and(|events| events.last_id.is_some())
                    && lock(&self.state).session.contains_key(headers::VERSION);
            let resumed = if is_resumable && self.peer.awaits(id) {
                self.reopen(stream.events.as_ref(), 0).await.ok()
            } else {
                None
            };
            stream = resumed.ok_or(McpError::Lost(broke))?;
        }
    }

    /// The stream on which a legacy server says what belongs to no request. It need not have one.
    pub(super) async fn listen(self: Arc<Self>) {
        let (mut last, mut failures) = (None, 0);
        loop {
            match self.reopen(last.as_ref(), failures).await {
                Err(NoStream::Answered(status))
                    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS =>
                {
                    failures += 1
                }
                Err(NoStream::Answered(_)) => {
                    // A stream that used to work: the server may have restarted.
                    if last.is_some() && self.is_forgotten(StatusCode::NOT_FOUND).await {
                        self.session_lost();
                    }
                    return;
                }
                Ok(mut stream) => {
                    failures = u32::from(!self.relay(&mut stream).await) * (failures + 1);
                    last = stream.events;
                }
                Err(NoStream::Unsent(
                    SendError::Net(_) | SendError::Login(OAuthError::Renewal(_)),
                )) => failures += 1,
                // The next request will say so, unless it is only this stream that is refused.
                Err(NoStream::Unsent(SendError::Login(_))) => return,
            }
        }
    }

    /// Opens an event stream, or the rest of a broken one after the wait that it asked for.
    async fn reopen(
        &self,
        broken: Option<&EventReader>,
        failures: u32,
    ) -> Result<Messages, NoStream> {
        let mut extra = lock(&self.state).session.clone();
        let (last_id, retry) =
            broken.map(|broken| (broken.last_id.clone(), broken.retry)).unwrap_or_default();
        if broken.is_some() || failures > 0 {
            sleep(wait_to_reopen(retry, failures)).await;
        }
        extra.extend(last_id.as_ref().and_then(|id| {
            Some((HeaderName::from_static("last-event-id"), id[..].try_into().ok()?))
        }));
        let response = self.send(Method::GET, &extra).await.map_err(NoStream::Unsent)?;
        let (status, mut stream) = (response.status(), Messages::new(response));
        let events = stream
            .events
            .as_mut()
            .filter(|_| status.is_success())
            .ok_or(NoStream::Answered(status))?;
        // Both hold until the server names others.
        (events.last_id, events.retry) = (last_id, retry);
        Ok(stream)
    }

    /// Until the stream ends. Says whether anything came.
    async fn relay(&self, stream: &mut Messages) -> bool {
        let mut any = false;
        while let Ok(Some(messages)) = stream.next().await {
            messages.into_iter().for_each(|message| self.peer.receive(message, None));
            any = true;
        }
        any
    }

    pub(super) async fn open_old_sse(self: &Arc<Self>) -> Result<(), McpError> {
        let response = self.send(Method::GET, &HeaderMap::new()).await;
        let response = response.map_err(|error| self.lost(error, "initialize"))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Err(self.refusal(response, "initialize", false).await.into());
        }
        let opened = old_sse::open(&self.server.endpoint.url, response).await;
        let ((post_to, mut stream), link) = (opened.map_err(McpError::Unusable)?, self.clone());
        let mut state = lock(&self.state);
        (state.is_old_sse, state.post_to) = (true, Some(post_to));
        state.streams.spawn(async move {
            link.relay(&mut stream).await;
            // The replies would have come this way, and a new stream is a new session.
            link.end("closed its event stream", false);
            link.peer.close("closed its event stream", 0);
        });
        Ok(())
    }
}

fn wait_to_reopen(asked: Option<Duration>, failures: u32) -> Duration {
    match asked {
        Some(asked) if failures == 0 => asked.max(SHORTEST_RETRY),
        asked => asked.unwrap_or_default().max(RECONNECT.delay(failures)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_brought_nothing_is_not_reopened_sooner_than_it_asked() {
        let asked = Duration::from_secs(30);
        assert_eq!([0, 1].map(|failures| wait_to_reopen(Some(asked), failures)), [asked; 2]);
    }
}
