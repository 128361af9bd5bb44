//! `/admin/servers`.

use std::sync::Arc;

use axum::Json;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::api::{ApiError, Code, State, extract::Name};
use crate::config::edit;
use crate::daemon::{Daemon, SHORT_WAIT};
use crate::supervisor::{Phase, Server};
use crate::sync::unblock;
use crate::wording::{did_you_mean, excerpt};

#[derive(Serialize, ToSchema)]
pub struct ServerList {
    servers: Vec<ServerView>,
}

#[derive(Serialize, ToSchema)]
pub struct ServerView {
    name: String,
    state: ServerState,
    transport: &'static str,
    /// The file that holds its entry.
    source: String,
    tool_count: usize,
    pid: Option<i32>,
    /// How often it has ended by itself and been started again.
    restarts: u32,
    protocol_version: Option<String>,
    /// Why it is not ready, with the last of what it printed.
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ServerState {
    Starting,
    Ready,
    /// It has ended, and is started again after a delay.
    Backoff,
    /// It needs a person: see `error`.
    Failed,
    Disabled,
}

#[derive(Serialize, ToSchema)]
pub struct ServerLogs {
    /// Oldest first, with secrets masked.
    lines: Vec<String>,
}

impl ServerView {
    pub fn all(daemon: &Daemon) -> Vec<Self> {
        daemon.toolbox.supervisor.servers().values().map(|server| Self::of(server)).collect()
    }

    fn of(server: &Server) -> Self {
        let status = server.status();
        let (state, pid, protocol_version) = match &status.phase {
            Phase::Starting { pid } => (ServerState::Starting, *pid, None),
            Phase::Ready { pid, session, .. } => {
                (ServerState::Ready, Some(*pid), Some(session.revision().into()))
            }
            Phase::Backoff { .. } => (ServerState::Backoff, None, None),
            Phase::Failed => (ServerState::Failed, None, None),
            Phase::Disabled => (ServerState::Disabled, None, None),
        };
        Self {
            name: server.name.clone(),
            state,
            transport: "stdio",
            source: status.entry.source.display().to_string(),
            tool_count: status.taken_tools().count(),
            pid,
            restarts: status.restarts,
            protocol_version,
            error: status.error,
        }
    }
}

/// List the servers
#[utoipa::path(get, path = "/admin/servers", tag = "servers", responses((status = OK, description = "The servers.", body = ServerList)))]
pub async fn list_servers(daemon: State) -> Json<ServerList> {
    Json(ServerList { servers: ServerView::all(&daemon) })
}

/// Describe one server
#[utoipa::path(get, path = "/admin/servers/{name}", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "The server.", body = ServerView)))]
pub async fn get_server(daemon: State, Name(name): Name) -> Result<Json<ServerView>, ApiError> {
    Ok(Json(ServerView::of(&*find(&daemon, &name)?)))
}

/// Read what a server has recently printed
#[utoipa::path(get, path = "/admin/servers/{name}/logs", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "Its standard error, and any stray standard output.", body = ServerLogs)))]
pub async fn get_server_logs(
    daemon: State,
    Name(name): Name,
) -> Result<Json<ServerLogs>, ApiError> {
    Ok(Json(ServerLogs { lines: find(&daemon, &name)?.log() }))
}

/// Restart a server
///
/// The old process finishes its calls first.
#[utoipa::path(post, path = "/admin/servers/{name}/restart", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "The server, after a short wait for it to start.", body = ServerView)))]
pub async fn restart_server(daemon: State, Name(name): Name) -> Result<Json<ServerView>, ApiError> {
    let server = find(&daemon, &name)?;
    if !server.status().entry.enabled {
        return Err(ApiError::new(
            Code::ServerDisabled,
            format!("The server `{name}` is disabled. Enable it instead."),
        ));
    }
    server.restart();
    server.settled(Instant::now() + SHORT_WAIT).await;
    Ok(Json(ServerView::of(&server)))
}

/// Enable a server
///
/// The change is written to the configuration, which is then reloaded.
#[utoipa::path(post, path = "/admin/servers/{name}/enable", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "The server, after a short wait for it to start.", body = ServerView)))]
pub async fn enable_server(daemon: State, Name(name): Name) -> Result<Json<ServerView>, ApiError> {
    set_enabled(&daemon, name, true).await
}

/// Disable a server
///
/// The change is written to the configuration, which is then reloaded.
#[utoipa::path(post, path = "/admin/servers/{name}/disable", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "The server.", body = ServerView)))]
pub async fn disable_server(daemon: State, Name(name): Name) -> Result<Json<ServerView>, ApiError> {
    set_enabled(&daemon, name, false).await
}

async fn set_enabled(
    daemon: &Daemon,
    name: String,
    enabled: bool,
) -> Result<Json<ServerView>, ApiError> {
    let server = find(daemon, &name)?;
    let source = server.status().entry.source;
    unblock(move || edit::set_enabled(&source, &name, enabled)).await?;
    daemon.reload(false).await?;
    Ok(Json(ServerView::of(&server)))
}

pub fn find(daemon: &Daemon, name: &str) -> Result<Arc<Server>, ApiError> {
    let servers = daemon.toolbox.supervisor.servers();
    servers
        .get(name)
        .cloned()
        .ok_or_else(|| ApiError::new(Code::ServerNotFound, no_such_server(name, servers.keys())))
}

pub fn no_such_server<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> String {
    format!(
        "There is no server named `{}`{}",
        excerpt(name, 200),
        did_you_mean(name, known.map(String::as_str))
    )
}
