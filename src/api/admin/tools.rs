//! `/admin/tools`.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::servers;
use crate::api::extract::{BodyText, Name, Params, not_json};
use crate::api::{ApiError, Code, State};
use crate::config::Decision;
use crate::json::{Raw, Text};
use crate::toolbox::{Catalog, Entry, Selection};
use crate::wording::{did_you_mean, excerpt};

const FOUND_BY_DEFAULT: usize = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only this server's tools.
    server: Option<String>,
    /// Only the tools that a search for this finds, best first.
    q: Option<String>,
    /// The most to list. The default is 50 for a search, and otherwise all.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct ToolList {
    tools: Vec<ToolView>,
}

#[derive(Serialize, ToSchema)]
struct ToolView {
    /// What models call it.
    name: String,
    server: String,
    /// The server's own name for it.
    tool: String,
    description: Option<String>,
    #[schema(value_type = Object)]
    input_schema: Raw,
    /// For a call that no rule's argument pattern matches.
    decision: Decision,
    /// Roughly what offering it costs in every round.
    tokens: usize,
}

/// List the tools
#[utoipa::path(get, path = "/admin/tools", tag = "tools", params(Filter), responses((status = OK, description = "The tools.", body = ToolList)))]
pub async fn list_tools(
    daemon: State,
    Params(filter): Params<Filter>,
) -> Result<Json<ToolList>, ApiError> {
    let selection = match filter.server.filter(|name| !name.is_empty()) {
        Some(name) => Selection {
            servers: Some(vec![servers::find(&daemon, &name)?.name.clone()]),
            tools: None,
        },
        None => Selection::ALL,
    };
    let catalog = daemon.toolbox.settled_catalog(&selection).await;
    let entries = match filter.q.as_deref().map(str::trim).unwrap_or_default() {
        "" => {
            let chosen = catalog.entries().filter(|entry| selection.takes(entry));
            chosen.take(filter.limit.unwrap_or(usize::MAX)).collect()
        }
        query => {
            let limit = filter.limit.unwrap_or(FOUND_BY_DEFAULT);
            daemon.toolbox.search(&catalog, &selection, query, limit).await
        }
    };
    let tools = entries.into_iter().map(|entry| {
        let Entry { server, tool, definition, .. } = &**entry;
        ToolView {
            name: definition.name.clone(),
            server: server.name.clone(),
            tool: tool.name.clone(),
            description: tool.description.as_ref().map(Text::decode),
            input_schema: tool.input_schema.clone(),
            decision: daemon.toolbox.usual_decision(entry),
            tokens: entry.tokens(),
        }
    });
    Ok(Json(ToolList { tools: tools.collect() }))
}

/// Call a tool
///
/// Your own call needs no approval, but a `deny` rule holds.
#[utoipa::path(post, path = "/admin/tools/{name}/call", tag = "tools", params(("name" = String, Path)),
    request_body(content = Object, description = "The arguments. An empty body means none."),
    responses((status = OK, description = "The MCP result, as the server sent it.", body = Object)))]
pub async fn call_tool(
    daemon: State,
    Name(name): Name,
    BodyText(body): BodyText,
) -> Result<Response, ApiError> {
    let arguments = if body.trim().is_empty() {
        Raw::EMPTY_OBJECT
    } else {
        Raw::checked(&body).map_err(not_json)?
    };
    let toolbox = &daemon.toolbox;
    let mut catalog = toolbox.catalog();
    if catalog.get(&name).is_none() {
        catalog = toolbox.settled_catalog(&Selection::ALL).await;
    }
    let entry = catalog.get(&name).ok_or_else(|| no_such_tool(&name, &catalog))?;
    let result = toolbox.call_as_owner(entry, &arguments).await?;
    Ok(([(CONTENT_TYPE, "application/json")], Bytes::from(result.raw)).into_response())
}

fn no_such_tool(name: &str, catalog: &Catalog) -> ApiError {
    let mut message = format!("There is no tool named `{}`", excerpt(name, 200));
    let down: Vec<_> = catalog.unlisted(&Selection::ALL).map(|server| &*server.name).collect();
    if !down.is_empty() {
        message += &format!(" (servers that are not ready: {})", down.join(", "));
    }
    message += &did_you_mean(name, catalog.entries().map(|entry| &*entry.definition.name));
    ApiError::new(Code::ToolNotFound, message)
}
