//! Works out what a refusal means: for the request, and for the link.

use http::{Method, Response, StatusCode};
use tokio::time::timeout;

use super::{Link, SHORT_WAIT};
use crate::json::{Raw, Writer};
use crate::mcp::http::{Messages, authorized::SendError};
use crate::mcp::message::{
    self, HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, Message,
    UNSUPPORTED_VERSION,
};
use crate::mcp::{McpError, RpcError};
use crate::net::{IfStale, NetError, ResponseBody};
use crate::oauth::OAuthError;
use crate::wording::excerpt;

pub enum Failure {
    Mcp(McpError),
    /// Refused as by a URL that takes no posts, which may be one of HTTP+SSE. Holds its words.
    NoEndpoint(String),
}

impl From<McpError> for Failure {
    fn from(error: McpError) -> Self {
        Self::Mcp(error)
    }
}

impl From<Failure> for McpError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Mcp(error) => error,
            Failure::NoEndpoint(words) => Self::Unusable(format!("answered {words}")),
        }
    }
}

impl Link {
    pub(super) async fn refusal(
        &self,
        response: Response<ResponseBody>,
        method: &str,
        has_session: bool,
    ) -> Failure {
        let status = response.status();
        let text = Messages::new(response).next_text().await.ok().flatten().unwrap_or_default();
        let text = self.server.mask(&text).into();
        let error = message::parse(&text).into_iter().find_map(error_in);
        let complaint = excerpt(error.as_ref().map_or(text.trim(), |error| &error.message), 300);
        let words = format!("{status}: {complaint}");
        // A forgotten session is a 404 by the book, and nearly anything in practice.
        let is_suspect = is_about_session(complaint)
            || matches!(status.as_u16(), 400 | 410 | 422) && !is_vital(method);
        if has_session
            && (status == StatusCode::NOT_FOUND || is_suspect && self.is_forgotten(status).await)
        {
            let not_sent = self.session_lost();
            // Anything vaguer may have come after the call had run.
            let was_turned_away = status == StatusCode::NOT_FOUND
                || is_about_session(complaint) && !status.is_server_error();
            let lost = || McpError::Lost(format!("answered {words}"));
            return if was_turned_away { not_sent } else { lost() }.into();
        }
        let is_modern = |code| {
            matches!(
                code,
                METHOD_NOT_FOUND | INVALID_PARAMS | UNSUPPORTED_VERSION..=HEADER_MISMATCH
            )
        };
        Failure::Mcp(match (status.as_u16(), error) {
            (403, _) if !is_vital(method) => {
                McpError::Unusable(format!("refused that with {words}"))
            }
            (401 | 403, _) => {
                self.end(&format!("refused us with {words}; check its `headers`"), true);
                McpError::NotSent
            }
            (508, _) => {
                self.end("is toolmux itself: its `url` leads back to this daemon", true);
                McpError::NotSent
            }
            (400 | 404 | 405, Some(error)) if has_session || is_modern(error.code) => {
                McpError::Refused(error)
            }
            (400 | 404 | 405, _) => return Failure::NoEndpoint(words),
            _ => McpError::Refused(RpcError::new(INTERNAL_ERROR, words)),
        })
    }

    pub(super) fn lost(&self, error: SendError, method: &str) -> McpError {
        let how = error.to_string();
        match error {
            SendError::Net(NetError::Unreachable(_)) => self.end(&how, false),
            SendError::Net(_) => return McpError::Lost(how),
            SendError::Login(OAuthError::Renewal(_)) => return McpError::Unusable(how),
            SendError::Login(OAuthError::ScopeNeeded { .. }) if !is_vital(method) => {
                return McpError::Unusable(how);
            }
            SendError::Login(_) => self.end(&how, true),
        }
        McpError::NotSent
    }

    /// A tool's own "browser session expired" must not pass for a forgotten session, because that
    /// call has run. A ping tells the two apart. `status` is what the suspect reply came with.
    pub(super) async fn is_forgotten(&self, status: StatusCode) -> bool {
        let ping = async {
            let (session, post_to) = self.session();
            let body = Raw::literal(r#"{"jsonrpc":"2.0","id":"session","method":"ping"}"#);
            let body = Writer::build(|out| out.value(&body)).into_rope();
            let url = post_to.as_ref().unwrap_or(&self.server.endpoint.url);
            let response = self
                .server
                .send(Method::POST, url, &session, &body, IfStale::SendAgain)
                .await
                .ok()?;
            let (answered, mut stream) = (response.status(), Messages::new(response));
            if !answered.is_success() {
                let error =
                    stream.next().await.ok().flatten().into_iter().flatten().find_map(error_in);
                let knows_ping = error.is_none_or(|error| error.code != METHOD_NOT_FOUND);
                return Some(
                    knows_ping && (answered == status || matches!(answered.as_u16(), 400 | 404)),
                );
            }
            loop {
                if let Some(Message::Reply { outcome, .. }) = stream.next().await.ok()??.pop() {
                    return Some(outcome.is_err_and(|error| is_about_session(&error.message)));
                }
            }
        };
        timeout(SHORT_WAIT, Box::pin(ping)).await == Ok(Some(true))
    }
}

pub fn is_about_session(words: &str) -> bool {
    let words = words.to_lowercase();
    words.contains("session") || words.contains("initializ")
}

/// Whether a server that forbids this is of no use. Forbidding anything else leaves the rest.
fn is_vital(method: &str) -> bool {
    matches!(method, "initialize" | "server/discover" | "tools/list")
}

fn error_in(message: Message) -> Option<RpcError> {
    match message {
        Message::Reply { outcome, .. } => outcome.err(),
        _ => None,
    }
}
