//! `POST /v1/chat/completions`: the tool loop, as Chat Completions.

mod chunks;
mod completion;
mod plain;
mod request;
mod schema;

use axum::response::Response;

use super::extract::not_json;
use super::run::{Ask, Visit, stream};
use super::{ApiError, Code, passthrough};
use crate::api::openapi::ServerSentEvent;
use crate::json::{Object, Writer};
use crate::orchestrator::Task;
use crate::provider::Dialect;
use chunks::Chunks;
use completion::Completion;
pub use request::ChatRequest;

/// Chat with a model that can use your MCP tools
///
/// toolmux offers the model its servers' tools beside yours, runs the calls to them, and answers
/// with one completion. Calls to your own tools come back as ordinary `tool_calls`.
#[utoipa::path(post, path = "/v1/chat/completions", operation_id = "create_chat_completion", tag = "openai",
    request_body = schema::ChatRequest,
    params(("x-toolmux-servers" = Option<String>, Header, description = "The servers to offer, as `a,b`, or `none`."),
        ("x-toolmux-chat-id" = Option<String>, Header, description = "Tells conversations that read the same apart."),
        ("x-toolmux-steps" = Option<String>, Header, description = "Has a stream tell each call, in `: step` comments."),
        ("Idempotency-Key" = Option<String>, Header, description = "For a day, a request with the same key gets the same run.")),
    responses((status = OK, description = "The completion, or with `stream` its chunks.",
        content((schema::ChatCompletion = "application/json"), (ServerSentEvent = "text/event-stream")),
        headers(("x-toolmux-unavailable" = String, description = "The servers whose tools had to be left out.")))))]
pub async fn create(visit: Visit) -> Result<Response, ApiError> {
    let Visit { headers, body, .. } = &visit;
    let ChatRequest { model, prompt, messages, wants_usage, wants_several } =
        ChatRequest::parse(body)?;
    let task = visit.task(Ask { model: &model, prompt, messages }).await?;
    let unavailable = visit.settle(&task).await;
    if wants_several && task.routes[0].upstream.dialect()? == Dialect::Chat {
        return Box::pin(several(&visit, task)).await;
    }

    let is_streamed = task.prompt.stream;
    let (run, events) = visit.start("chat", &model, task, &unavailable).await?;
    let (completion, shows_steps) =
        (Completion::new(run, &model, is_streamed), headers.contains_key("x-toolmux-steps"));
    Ok(unavailable.stamp(
        run,
        match is_streamed {
            true => {
                stream::respond(Chunks::new(completion, wants_usage, shows_steps), events).await
            }
            false => plain::respond(completion, events).await,
        },
    ))
}

/// With `n` above 1 there is no one conversation to go on with, so the request is only passed on.
async fn several(visit: &Visit, task: Task) -> Result<Response, ApiError> {
    if !task.offer(&visit.daemon.toolbox).tools.is_empty() {
        let message = "`n` above 1 cannot be used with MCP tools. Leave it out, or send the header `x-toolmux-servers: none`.";
        return Err(ApiError::new(Code::UnsupportedParameter, message).about("n"));
    }
    let mut request = Object::parse(&visit.body).map_err(not_json)?;
    let messages: Vec<_> = task.messages.into_iter().map(|message| message.chat).collect();
    request.set("messages", Writer::raw_list(&messages));
    passthrough::forward(&task.routes[0], "chat/completions", request, &task.via).await
}
