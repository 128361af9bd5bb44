//! `POST /v1/chat/completions`: the tool loop, as Chat Completions.

mod completion;
mod plain;
mod request;
mod schema;
mod stream;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use super::extract::{BodyText, not_json};
use super::{ApiError, Code, State, admin::servers::no_such_server, passthrough};
use crate::config::{Config, Dialect};
use crate::json::Object;
use crate::orchestrator::{self, Task};
use crate::toolbox::{Catalog, Selection};
use crate::transcript::{Mode, ToolChoice};
use crate::upstream::Via;
use crate::wording::excerpt;
use completion::Completion;
use request::ChatRequest;

/// What is escaped in the server names of our two headers, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b',').add(b'%');

/// Chat with a model that can use your MCP tools
///
/// toolmux offers the model its servers' tools beside yours, runs the calls to them, and answers
/// with one completion. Calls to your own tools come back as ordinary `tool_calls`.
#[utoipa::path(post, path = "/v1/chat/completions", operation_id = "create_chat_completion", tag = "openai",
    request_body = schema::ChatRequest,
    params(("x-toolmux-servers" = Option<String>, Header, description = "The servers to offer, as `a,b`, or `none`.")),
    responses((status = OK, description = "The completion, or with `stream` its chunks.",
        content((schema::ChatCompletion = "application/json"), (String = "text/event-stream")),
        headers(("x-toolmux-unavailable" = String, description = "The servers whose tools had to be left out.")))))]
pub async fn create(
    daemon: State,
    headers: HeaderMap,
    BodyText(body): BodyText,
) -> Result<Response, ApiError> {
    let (snapshot, via) = (daemon.snapshot(), Via::of(&headers));
    let ChatRequest { model, prompt, messages, wants_usage, wants_several } =
        ChatRequest::parse(&body)?;
    let selection = selection(&headers, &snapshot.config)?;
    let route = snapshot.upstreams.route(&model, &via).await?;
    let task =
        Task { route, via, prompt, messages, selection, limits: snapshot.config.settings.limits };

    let catalog = daemon.toolbox.settled_catalog(task.servers()).await;
    let unavailable = unavailable(&catalog, task.servers());
    if let ToolChoice::Named { name, .. } = &task.prompt.tool_choice
        && !task.prompt.has_tool(name)
        && !task.offer(&daemon.toolbox).has(name)
    {
        let message = format!(
            "`tool_choice` names `{}`, which is not among the tools on offer.",
            excerpt(name, 200)
        );
        return Err(ApiError::invalid("tool_choice", message));
    }
    if let (ToolChoice::Mode(Mode::Required), Some(down)) =
        (&task.prompt.tool_choice, catalog.unlisted(task.servers()).next())
        && task.prompt.tools.is_empty()
        && task.offer(&daemon.toolbox).is_empty()
    {
        let message = format!(
            "`tool_choice` requires a call, but there is no tool: the server `{}` is not ready.",
            down.name
        );
        return Err(ApiError::new(Code::ServerUnavailable, message));
    }
    if wants_several && task.route.upstream.dialect()? == Dialect::Chat {
        if !task.offer(&daemon.toolbox).is_empty() {
            let message = "`n` above 1 cannot be used with MCP tools. Leave it out, or send the header `x-toolmux-servers: none`.";
            return Err(ApiError::new(Code::UnsupportedParameter, message).about("n"));
        }
        let request = Object::parse(&body).map_err(not_json)?;
        return passthrough::forward(&task.route, "chat/completions", request, &task.via).await;
    }

    let (completion, is_streamed) = (Completion::new(&model), task.prompt.stream);
    let events = Box::pin(orchestrator::run(daemon.toolbox.clone(), task));
    let mut response = match is_streamed {
        true => stream::respond(completion, wants_usage, events).await?,
        false => plain::respond(completion, events).await?,
    };
    response.headers_mut().extend(
        unavailable
            .map(|names| (axum::http::HeaderName::from_static("x-toolmux-unavailable"), names)),
    );
    Ok(response)
}

fn selection(headers: &HeaderMap, config: &Config) -> Result<Selection, ApiError> {
    let Some(list) = headers.get("x-toolmux-servers") else { return Ok(Selection::All) };
    let names = list
        .as_bytes()
        .split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|name| !name.is_empty());
    let names: Vec<String> =
        names.map(|name| percent_decode(name).decode_utf8_lossy().into()).collect();
    match names.iter().find(|name| !config.servers.contains_key(*name)) {
        _ if names == ["none"] => Ok(Selection::NONE),
        Some(unknown) => {
            let message = no_such_server(unknown, config.servers.keys());
            Err(ApiError::new(Code::InvalidRequest, format!("In `x-toolmux-servers`: {message}")))
        }
        None => Ok(Selection::Only(names)),
    }
}

fn unavailable(catalog: &Catalog, selection: &Selection) -> Option<HeaderValue> {
    let names: Vec<_> = catalog
        .unlisted(selection)
        .map(|server| utf8_percent_encode(&server.name, ESCAPED).to_string())
        .collect();
    (!names.is_empty()).then(|| names.join(",").try_into().ok())?
}
