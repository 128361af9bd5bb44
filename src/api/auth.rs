//! Decides who gets in.

use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::listener::Peer;
use super::{ApiError, Code, State, extract::discard};
use crate::daemon::Daemon;
use crate::upstream::Via;

pub async fn require_owner(daemon: State, request: Request, next: Next) -> Response {
    match admit(&daemon, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => {
            discard(request.into_body());
            refusal.into_response()
        }
    }
}

fn admit(daemon: &Daemon, request: &Request) -> Result<(), ApiError> {
    // Before the key, because our own requests carry none and a 401 would hide the real cause.
    if Via::of(request.headers()).includes_us() {
        let message = "This request came from toolmux itself: an upstream's `base_url` leads back to the daemon.";
        return Err(ApiError::new(Code::RequestLoop, message));
    }
    let problem = match (request.extensions().get(), request.headers().get(AUTHORIZATION)) {
        (Some(Peer::Owner), _) => return Ok(()),
        (Some(Peer::Stranger), _) => {
            let message = "The control socket serves only its owner, and no process that an MCP server started.";
            return Err(ApiError::new(Code::CallerNotAllowed, message));
        }
        (_, Some(header)) => match header.as_bytes().split_at_checked("bearer ".len()) {
            Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"bearer ") => {
                if daemon.snapshot().config.owner_key.accepts(key.trim_ascii()) {
                    return Ok(());
                }
                "This key is not toolmux's."
            }
            _ => "The Authorization header is not of the form `Bearer KEY`.",
        },
        (_, None) => "This request has no key.",
    };
    let message = format!(
        "{problem} Run `toolmux key`, and give what it prints to your client as its API key."
    );
    Err(ApiError::new(Code::InvalidApiKey, message))
}
