//! `/v1/responses`: the tool loop, as the Responses API.

mod content;
mod echo;
mod events;
mod input;
mod items;
mod listing;
mod makers;
mod namespaces;
mod output;
mod request;
mod schema;
mod servers;
mod stored;
mod tools;
mod writing;

use axum::Json;
use axum::response::Response;
use serde_json::{Value, json};
use tokio_stream::StreamExt;

use super::auth::Who;
use super::extract::{Name, Params};
use super::openapi::{ServerSentEvent, routes};
use super::run::{self, Ask, Visit, stream};
use super::{ApiError, Routes, State};
use crate::json::Writer;
use crate::orchestrator::Event;
pub use input::Input;
use output::Output;
pub use request::Request;
use stored::{ResponseId, Shelf};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create))
        .routes(routes!(retrieve, delete))
        .routes(routes!(list_input))
}

/// Get a response from a model that can use your MCP tools
///
/// An `mcp` tool with only a `server_label` names one of toolmux's servers. With no such tool, all
/// are offered. Their calls come back as `mcp_call` items.
#[utoipa::path(post, path = "/v1/responses", operation_id = "create_response", tag = "openai",
    request_body = schema::ResponseRequest,
    params(("x-toolmux-servers" = Option<String>, Header, description = "The servers to offer, as `a,b`, or `none`."),
        ("Idempotency-Key" = Option<String>, Header, description = "For a day, a request with the same key gets the same run.")),
    responses((status = OK, description = "The response, or with `stream` its events.",
        content((schema::ResponseObject = "application/json"), (ServerSentEvent = "text/event-stream")))))]
async fn create(visit: Visit) -> Result<Response, ApiError> {
    let Visit { daemon, who, body, .. } = &visit;
    let Request {
        model,
        prompt,
        instructions,
        items,
        previous,
        mut servers,
        namespaces,
        echo,
        stores,
        max_calls,
    } = Request::parse(body)?;
    let shelf = Shelf::new(&daemon.memory, &who.caller);
    let items = shelf.resolve(items).await?;
    let earlier = shelf.conversation(previous, &model).await?;

    let config = daemon.snapshot().config.clone();
    let mut input = Input::new(instructions, &config, &servers.hosted, &namespaces);
    earlier.iter().chain(&items).try_for_each(|item| input.add(item))?;
    let (messages, listed) = input.finish()?;
    if input::ends_with_verdicts(&messages) {
        servers.inherit(shelf.tools_of(previous).await)?;
    }

    let mut task = visit.task(Ask { model: &model, prompt, messages }).await?;
    task.policy.max_calls = max_calls;
    servers.choose(&mut task, &config)?;
    let unavailable = visit.settle(&task).await;
    let lists = servers.apply(&mut task, &daemon.toolbox.catalog(), who, &listed)?;

    let is_streamed = task.prompt.stream;
    let (run, events) = visit.start("responses", &model, task, &unavailable).await?;
    let draft = stores.then(|| shelf.draft(previous, model, items));
    let mut output = Output::new(ResponseId::new(run), echo, draft, namespaces, is_streamed);
    lists.into_iter().for_each(|list| output.add_list(list));
    Ok(unavailable.stamp(
        run,
        match is_streamed {
            true => stream::respond(output, events).await,
            false => fold(output, events).await,
        },
    ))
}

async fn fold(mut output: Output, mut events: impl run::Events) -> Result<Response, ApiError> {
    loop {
        match events.next().await.expect("a run ends with an outcome or an error")? {
            Event::Finished(outcome) => {
                return Ok(run::json(Writer::build(|out| out.value(&output.finish(*outcome)))));
            }
            event => output.add(event),
        }
    }
}

/// Read a stored response
#[utoipa::path(get, path = "/v1/responses/{id}", operation_id = "get_response", tag = "openai", params(("id" = String, Path)),
    responses((status = OK, description = "The response, if this key made it.", body = schema::ResponseObject)))]
async fn retrieve(daemon: State, who: Who, Name(id): Name) -> Result<Response, ApiError> {
    let stored = Shelf::new(&daemon.memory, &who.caller).get(id.parse()?).await?;
    Ok(run::json(Writer::build(|out| out.value(&stored.response))))
}

/// List what a stored response was asked
#[utoipa::path(get, path = "/v1/responses/{id}/input_items", operation_id = "list_response_input", tag = "openai", params(("id" = String, Path), listing::Page),
    responses((status = OK, description = "Its own input items.", body = Object)))]
async fn list_input(
    daemon: State,
    who: Who,
    Name(id): Name,
    Params(page): Params<listing::Page>,
) -> Result<Response, ApiError> {
    let id = id.parse()?;
    let stored = Shelf::new(&daemon.memory, &who.caller).get(id).await?;
    Ok(run::json(Writer::build(|out| listing::write(id, &stored.input, &page, out))))
}

/// Delete a stored response
#[utoipa::path(delete, path = "/v1/responses/{id}", operation_id = "delete_response", tag = "openai", params(("id" = String, Path)),
    responses((status = OK, description = "It is gone, with the results that it hid.", body = Object)))]
async fn delete(daemon: State, who: Who, Name(id): Name) -> Result<Json<Value>, ApiError> {
    Shelf::new(&daemon.memory, &who.caller).delete(id.parse()?).await?;
    Ok(Json(json!({"id": id, "object": "response.deleted", "deleted": true})))
}
