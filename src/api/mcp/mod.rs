//! `/mcp` and `/mcp/{server}`: the hub over Streamable HTTP of both eras, and over HTTP+SSE.

mod respond;
mod visitor;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytestring::ByteString;
use futures_util::StreamExt;
use futures_util::stream::{select, select_all};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::extract::BodyText;
use super::openapi::{ServerSentEvent, routes};
use super::{ApiError, Code, Routes, State};
use crate::hub::Session;
use crate::json::Raw;
use crate::mcp::http::headers::{self, SESSION};
use crate::mcp::message::{self, HEADER_MISMATCH, INVALID_REQUEST, Message, PARSE_ERROR};
use crate::mcp::{RpcError, serving};
use respond::refusal;
use visitor::{Named, Visitor};

const LARGEST_BATCH: usize = 1000;
/// Of one HTTP+SSE session. Further requests wait for their turn.
const MOST_AT_ONCE: usize = 1000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(post, get, delete)).routes(routes!(post_one, get_one, delete_one))
}

/// Send an MCP message to all servers as one
///
/// Takes revisions 2024-11-05 to 2026-07-28. With `?tools=search`, an index and a search stand in for the tools.
#[utoipa::path(post, path = "/mcp", operation_id = "send_mcp_message", tag = "mcp", request_body = Object,
    responses((status = OK, description = "The reply, or a stream that ends with it.", content((Object = "application/json"), (ServerSentEvent = "text/event-stream"))),
        (status = ACCEPTED, description = "It was no request.")))]
async fn post(daemon: State, visitor: Visitor, BodyText(body): BodyText) -> Response {
    let (hub, messages) = (&daemon.hub, message::parse(&body));
    let (id, is_opening) = match &messages[..] {
        [Message::Request { id, method, .. }] => (id.clone(), method == "initialize"),
        _ => (Raw::NULL, false),
    };
    let is_modern = match check(&messages, &body, &visitor) {
        Ok(is_modern) => is_modern,
        Err(error) => return refusal(id, error),
    };
    let caller = &visitor.caller.id;
    let (session, is_new) = match visitor.session(hub) {
        _ if is_modern => (None, false),
        Named::Known(session) if !is_opening || session.outbox.get().is_some() => {
            (Some(session), false)
        }
        _ if is_opening => (Some(hub.sessions.open(caller)), true),
        Named::Nothing => (Some(Session::passing(caller)), false),
        _ => return unknown_session(id),
    };
    let takes_streams = visitor.takes_streams();
    let (is_batch, visit) = (body.trim_start().starts_with('['), visitor.into_visit(session));
    let mut streams: Vec<_> =
        messages.into_iter().filter_map(|message| hub.receive(&visit, message)).collect();
    let answers = match streams.len() {
        0 => return StatusCode::ACCEPTED.into_response(),
        1 => streams.remove(0),
        _ => select_all(streams).boxed(),
    };
    let mut response = match visit.session.as_ref().and_then(|session| session.outbox.get()) {
        Some(outbox) => match outbox.send(answers).await {
            Ok(()) => StatusCode::ACCEPTED.into_response(),
            Err(_) => unknown_session(id),
        },
        None if is_batch => respond::batch(answers, takes_streams).await,
        None => respond::single(answers, is_modern, takes_streams).await,
    };
    let opened = visit.session.as_ref().filter(|_| is_new);
    response.headers_mut().extend(opened.map(|session| (SESSION, headers::encode(&session.id))));
    response
}

/// Says whether the body is a request of the era without sessions.
fn check(messages: &[Message], body: &ByteString, visitor: &Visitor) -> Result<bool, RpcError> {
    match messages {
        [] if Raw::checked(body).is_err() => {
            Err(RpcError::new(PARSE_ERROR, "The body is not JSON."))
        }
        _ if messages.is_empty() || messages.len() > LARGEST_BATCH => {
            let message = format!("The body has to hold 1 to {LARGEST_BATCH} JSON-RPC messages.");
            Err(RpcError::new(INVALID_REQUEST, message))
        }
        [request @ Message::Request { method, params, .. }] => {
            let expected = headers::of(request);
            let differing = expected.iter().find(|(name, value)| {
                visitor.headers.get(*name).and_then(headers::decode) != headers::decode(value)
            });
            if let Some((name, _)) = differing {
                let message = format!("The header {name} is missing, or differs from the body.");
                return Err(RpcError::new(HEADER_MISMATCH, message));
            }
            // A client that falls back from a newer revision may still name that one in the header.
            serving::is_modern(params, visitor.revision().filter(|_| method != "initialize"))
        }
        _ => serving::check_revision(visitor.revision()).map(|()| false),
    }
}

/// Hear of changes in an MCP session, or open one over HTTP+SSE
#[utoipa::path(get, path = "/mcp", operation_id = "open_mcp_stream", tag = "mcp",
    responses((status = OK, description = "The stream.", body = ServerSentEvent, content_type = "text/event-stream")))]
async fn get(daemon: State, visitor: Visitor) -> Response {
    let hub = &daemon.hub;
    match (visitor.session(hub), serving::check_revision(visitor.revision())) {
        (Named::Unknown, _) => unknown_session(Raw::NULL),
        (Named::Known(_), Err(error)) => refusal(Raw::NULL, error),
        (Named::Known(session), _) => {
            respond::events(None, hub.watch(visitor.into_visit(Some(session))))
        }
        (Named::Nothing, _) if visitor.revision().is_some() => needs_session(),
        (Named::Nothing, _) => {
            let (session, (outbox, answers)) =
                (hub.sessions.open(&visitor.caller.id), mpsc::channel(16));
            session.outbox.get_or_init(|| outbox);
            let endpoint = visitor.endpoint(&session);
            let changes = hub.watch(visitor.into_visit(Some(Arc::clone(&session))));
            let answers = ReceiverStream::new(answers).flatten_unordered(MOST_AT_ONCE);
            // The answers have no end, so that of the changes has to stand for both.
            let changes = changes.map(Some).chain(futures_util::stream::iter([None]));
            let all =
                tokio_stream::StreamExt::map_while(select(changes, answers.map(Some)), |next| next);
            respond::events(Some(endpoint), all.boxed())
        }
    }
}

/// End an MCP session
#[utoipa::path(delete, path = "/mcp", operation_id = "end_mcp_session", tag = "mcp",
    responses((status = OK, description = "It has ended.")))]
async fn delete(daemon: State, visitor: Visitor) -> Response {
    match (visitor.session(&daemon.hub), serving::check_revision(visitor.revision())) {
        (Named::Known(_), Err(error)) => refusal(Raw::NULL, error),
        (Named::Known(session), _) => {
            daemon.hub.sessions.end(&session);
            StatusCode::OK.into_response()
        }
        (Named::Unknown, _) => unknown_session(Raw::NULL),
        (Named::Nothing, _) => needs_session(),
    }
}

/// Send an MCP message to one server, under its own names
#[utoipa::path(post, path = "/mcp/{server}", operation_id = "send_mcp_message_to_server", tag = "mcp", request_body = Object,
    params(("server" = String, Path, description = "The server's name.")),
    responses((status = OK, description = "As for `/mcp`.", content((Object = "application/json"), (ServerSentEvent = "text/event-stream"))),
        (status = ACCEPTED, description = "It was no request.")))]
async fn post_one(daemon: State, visitor: Visitor, body: BodyText) -> Response {
    post(daemon, visitor, body).await
}

/// Hear of one server's changes
#[utoipa::path(get, path = "/mcp/{server}", operation_id = "open_mcp_stream_of_server", tag = "mcp",
    params(("server" = String, Path, description = "The server's name.")),
    responses((status = OK, description = "As for `/mcp`.", body = ServerSentEvent, content_type = "text/event-stream")))]
async fn get_one(daemon: State, visitor: Visitor) -> Response {
    get(daemon, visitor).await
}

/// End an MCP session with one server
#[utoipa::path(delete, path = "/mcp/{server}", operation_id = "end_mcp_session_with_server", tag = "mcp",
    params(("server" = String, Path, description = "The server's name.")),
    responses((status = OK, description = "It has ended.")))]
async fn delete_one(daemon: State, visitor: Visitor) -> Response {
    delete(daemon, visitor).await
}

fn unknown_session(id: Raw) -> Response {
    let error = RpcError::new(INVALID_REQUEST, "Session not found. Send `initialize` again.");
    (StatusCode::NOT_FOUND, refusal(id, error)).into_response()
}

fn needs_session() -> Response {
    let message = "Without an Mcp-Session-Id, this route takes only POST.";
    ([("allow", "POST")], ApiError::new(Code::MethodNotAllowed, message)).into_response()
}
