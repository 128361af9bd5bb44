//! `POST /v1/chat/completions`: the tool loop, as Chat Completions.

mod chores;
mod completion;
mod pace;
mod plain;
mod request;
mod schema;
mod stream;
mod task;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::auth::Who;
use super::extract::{BodyText, not_json};
use super::{ApiError, Code, State, passthrough};
use crate::config::Dialect;
use crate::json::{Object, Raw};
use crate::orchestrator::{self, Task};
use crate::telemetry;
use crate::toolbox::Toolbox;
use crate::transcript::{Mode, ToolChoice, with_system_prompt};
use crate::wording::excerpt;
use completion::Completion;
use request::ChatRequest;

const UNAVAILABLE: HeaderName = HeaderName::from_static("x-toolmux-unavailable");
/// What is escaped in the server names of that header, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b',').add(b'%');

/// Chat with a model that can use your MCP tools
///
/// toolmux offers the model its servers' tools beside yours, runs the calls to them, and answers
/// with one completion. Calls to your own tools come back as ordinary `tool_calls`.
#[utoipa::path(post, path = "/v1/chat/completions", operation_id = "create_chat_completion", tag = "openai",
    request_body = schema::ChatRequest,
    params(("x-toolmux-servers" = Option<String>, Header, description = "The servers to offer, as `a,b`, or `none`."),
        ("x-toolmux-chat-id" = Option<String>, Header, description = "Tells conversations that read the same apart."),
        ("Idempotency-Key" = Option<String>, Header, description = "For a day, a request with the same key gets the same run.")),
    responses((status = OK, description = "The completion, or with `stream` its chunks.",
        content((schema::ChatCompletion = "application/json"), (String = "text/event-stream")),
        headers(("x-toolmux-unavailable" = String, description = "The servers whose tools had to be left out.")))))]
pub async fn create(
    daemon: State,
    who: Who,
    headers: HeaderMap,
    BodyText(body): BodyText,
) -> Result<Response, ApiError> {
    let request = ChatRequest::parse(&body)?;
    let (model, wants_usage, wants_several) =
        (request.model.clone(), request.wants_usage, request.wants_several);
    let mut task = task::new(&daemon.snapshot(), &who, &headers, &body, request).await?;

    let catalog = daemon.toolbox.settled_catalog(&task.selection).await;
    let instructions = catalog.instructions(&task.selection);
    if !instructions.is_empty() && daemon.snapshot().config.settings.features.server_instructions {
        with_system_prompt(&mut task.messages, &instructions);
    }
    let unavailable: Vec<_> =
        catalog.unlisted(&task.selection).map(|server| server.name.as_str()).collect();
    check_tool_choice(&task, &daemon.toolbox, &unavailable)?;
    if wants_several && task.routes[0].upstream.dialect()? == Dialect::Chat {
        if !task.offer(&daemon.toolbox).is_empty() {
            let message = "`n` above 1 cannot be used with MCP tools. Leave it out, or send the header `x-toolmux-servers: none`.";
            return Err(ApiError::new(Code::UnsupportedParameter, message).about("n"));
        }
        let mut request = Object::parse(&body).map_err(not_json)?;
        request.set("messages", Raw::of(&task.messages));
        return passthrough::forward(&task.routes[0], "chat/completions", request, &task.via).await;
    }

    let is_streamed = task.prompt.stream;
    let shows_steps = headers.contains_key("x-toolmux-steps");
    let (run, events) = orchestrator::start(&daemon.toolbox, &daemon.memory, task).await?;
    let request = telemetry::Request {
        run,
        api: "chat",
        model: &model,
        caller: &who.caller.name,
        headers: &headers,
    };
    let (completion, events) =
        (Completion::new(run, &model), daemon.telemetry.observe(request, Box::pin(events)));
    let mut response = match is_streamed {
        true => stream::respond(completion, wants_usage, shows_steps, events).await?,
        false => plain::respond(completion, events).await?,
    };
    let names: Vec<_> =
        unavailable.iter().map(|name| utf8_percent_encode(name, ESCAPED).to_string()).collect();
    let names = HeaderValue::try_from(names.join(",")).ok().filter(|names| !names.is_empty());
    response.headers_mut().extend(names.map(|names| (UNAVAILABLE, names)));
    Ok(response)
}

/// With nothing to offer, `tool_choice` is not sent, and the model would answer without the call.
fn check_tool_choice(task: &Task, toolbox: &Toolbox, unavailable: &[&str]) -> Result<(), ApiError> {
    match (&task.prompt.tool_choice, unavailable.first()) {
        (ToolChoice::Named { name, .. }, _)
            if !task.prompt.has_tool(name) && !task.offer(toolbox).has(name) =>
        {
            let message = format!(
                "`tool_choice` names `{}`, which is not among the tools on offer.",
                excerpt(name, 200)
            );
            Err(ApiError::invalid("tool_choice", message))
        }
        (ToolChoice::Mode(Mode::Required), Some(down))
            if task.prompt.tools.is_empty() && task.offer(toolbox).is_empty() =>
        {
            let message = format!(
                "`tool_choice` requires a call, but there is no tool: the server `{down}` is not ready."
            );
            Err(ApiError::new(Code::ServerUnavailable, message))
        }
        _ => Ok(()),
    }
}
