//! Writes the hub's messages as HTTP: as JSON if the reply comes first, and else as a stream.

use std::{convert::Infallible, future::ready, time::Duration};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::api::run;
use crate::hub::Messages;
use crate::json::{Raw, Writer};
use crate::mcp::RpcError;
use crate::mcp::message::{HEADER_MISMATCH, METHOD_NOT_FOUND, MISSING_CAPABILITY, Message};

/// Clients and proxies give up on a connection that stays silent.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub fn refusal(id: Raw, error: RpcError) -> Response {
    json(StatusCode::BAD_REQUEST, |out| Message::Reply { id, outcome: Err(error) }.write(out))
}

pub async fn single(mut answers: Messages, is_modern: bool, takes_streams: bool) -> Response {
    let first = match takes_streams {
        true => timeout(KEEP_ALIVE, answers.next()).await.ok(),
        false => Some(answers.by_ref().filter(|message| ready(is_reply(message))).next().await),
    };
    match first {
        Some(Some(reply)) if is_reply(&reply) => {
            let status = if is_modern { modern_status(&reply) } else { StatusCode::OK };
            json(status, |out| reply.write(out))
        }
        Some(None) => events(None, stream::empty().boxed()),
        first => events(None, stream::iter(first.flatten()).chain(answers).boxed()),
    }
}

pub async fn batch(answers: Messages, takes_streams: bool) -> Response {
    if takes_streams {
        return events(None, answers);
    }
    let replies: Vec<_> = answers.filter(|message| ready(is_reply(message))).collect().await;
    json(StatusCode::OK, |out| out.list(|out| replies.iter().for_each(|reply| reply.write(out))))
}

/// `endpoint` is where a client of HTTP+SSE is to post.
pub fn events(endpoint: Option<String>, messages: Messages) -> Response {
    let opening =
        endpoint.map_or(":\n\n".into(), |url| format!("event: endpoint\ndata: {url}\n\n"));
    let rest = stream::unfold(messages, async |mut messages| {
        let event = match timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => {
                let mut out = Writer::default();
                out.framing("event: message\ndata: ");
                message?.write(&mut out);
                out.framing("\n\n");
                out.into_bytes()
            }
            Err(_) => Bytes::from_static(b": keep-alive\n\n"),
        };
        Some((event, messages))
    });
    let body =
        Body::from_stream(stream::iter([opening.into()]).chain(rest).map(Ok::<_, Infallible>));
    run::stream::event_stream(body)
}

fn json(status: StatusCode, write: impl FnOnce(&mut Writer)) -> Response {
    let mut response = run::json(Writer::build(write));
    *response.status_mut() = status;
    response
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Reply { .. })
}

fn modern_status(reply: &Message) -> StatusCode {
    match reply {
        Message::Reply { outcome: Err(error), .. } => match error.code {
            METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            HEADER_MISMATCH | MISSING_CAPABILITY => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        },
        _ => StatusCode::OK,
    }
}
