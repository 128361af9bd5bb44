//! `/admin/servers`.

use std::{collections::HashMap, sync::Arc};

use axum::Json;
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::api::{ApiError, Code, State, extract::Name};
use crate::config::edit;
use crate::daemon::{Daemon, Reload, SHORT_WAIT};
use crate::supervisor::{Phase, Server, memory_by_group};
use crate::sync::unblock;
use crate::wording::{did_you_mean, excerpt};

#[derive(Serialize, ToSchema)]
pub struct ServerList {
    servers: Vec<ServerView>,
    /// What is wrong with the files, so that they are not in force as they stand, or with the store.
    errors: Vec<String>,
    /// What looks wrong in the configuration that is in force.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ServerView {
    name: String,
    state: ServerState,
    /// `stdio`, `http` or `sse`.
    transport: &'static str,
    /// The file that holds its entry.
    source: String,
    tool_count: usize,
    /// About how many tokens its tools add to every round.
    schema_tokens: usize,
    /// Resident, with what it has started.
    memory_bytes: Option<u64>,
    pid: Option<i32>,
    /// How often it has ended by itself and been started again.
    restarts: u32,
    protocol_version: Option<String>,
    /// Why it is not ready, with the last of what it printed.
    error: Option<String>,
    /// How its entry in another client's file was read.
    notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    Starting,
    Ready,
    /// It has ended, and is started again after a delay.
    Backoff,
    /// It is not running, and starts when it is needed.
    Idle,
    /// It needs a person: see `error`.
    Failed,
    Disabled,
}

#[derive(Serialize, ToSchema)]
pub struct ServerLogs {
    /// Oldest first, with secrets masked.
    lines: Vec<String>,
}

impl ServerState {
    pub const NAMED: [(Self, &str); 6] = [
        (Self::Starting, "starting"),
        (Self::Ready, "ready"),
        (Self::Backoff, "backoff"),
        (Self::Idle, "idle"),
        (Self::Failed, "failed"),
        (Self::Disabled, "disabled"),
    ];

    pub fn of(phase: &Phase) -> Self {
        match phase {
            Phase::Starting { .. } => Self::Starting,
            Phase::Ready { .. } => Self::Ready,
            Phase::Backoff { .. } => Self::Backoff,
            Phase::Idle => Self::Idle,
            Phase::Failed => Self::Failed,
            Phase::Disabled => Self::Disabled,
        }
    }
}

impl ServerList {
    pub async fn of(daemon: &Daemon) -> Self {
        let servers =
            ServerView::of(daemon, daemon.toolbox.supervisor.servers().values().cloned().collect())
                .await;
        let warnings = daemon.warnings().into_iter().chain(daemon.telemetry.warning()).collect();
        let errors = [daemon.config_errors(), daemon.store.troubles()].concat();
        Self { servers, errors, warnings }
    }
}

impl ServerView {
    async fn one(daemon: &Daemon, server: Arc<Server>) -> Json<Self> {
        Json(Self::of(daemon, vec![server]).await.remove(0))
    }

    async fn of(daemon: &Daemon, servers: Vec<Arc<Server>>) -> Vec<Self> {
        let any_runs = servers.iter().any(|server| server.status().pid().is_some());
        let memory = if any_runs { unblock(memory_by_group).await } else { HashMap::new() };
        let (catalog, mut tokens) = (daemon.toolbox.catalog(), HashMap::<&str, usize>::new());
        for entry in catalog.entries() {
            *tokens.entry(&entry.server.name).or_default() += entry.tokens();
        }
        let view = |server: &Arc<Server>| {
            Self::new(server, tokens.get(&*server.name).copied().unwrap_or(0), &memory)
        };
        servers.iter().map(view).collect()
    }

    /// `memory` is by process group.
    fn new(server: &Server, schema_tokens: usize, memory: &HashMap<i32, u64>) -> Self {
        let status = server.status();
        let (transport, protocol_version) = match (&status.phase, &status.entry.launch) {
            (Phase::Ready { transport, session, .. }, _) => {
                (*transport, Some(session.revision().into()))
            }
            (_, launch) => (launch.as_ref().map_or("stdio", |launch| launch.transport()), None),
        };
        Self {
            name: server.name.clone(),
            state: ServerState::of(&status.phase),
            transport,
            source: status.entry.source.path.display().to_string(),
            tool_count: status.taken_tools().count(),
            schema_tokens,
            memory_bytes: status.pid().and_then(|pid| memory.get(&pid).copied()),
            pid: status.pid(),
            restarts: status.restarts,
            protocol_version,
            error: status.error,
            notes: status.entry.notes,
        }
    }
}

/// List the servers
#[utoipa::path(get, path = "/admin/servers", tag = "servers", responses((status = OK, description = "The servers.", body = ServerList)))]
pub async fn list_servers(daemon: State) -> Json<ServerList> {
    Json(ServerList::of(&daemon).await)
}

/// Describe one server
#[utoipa::path(get, path = "/admin/servers/{name}", tag = "servers", params(("name" = String, Path)),
    responses((status = OK, description = "The server.", body = ServerView)))]
pub async fn get_server(daemon: State, Name(name): Name) -> Result<Json<ServerView>, ApiError> {
    Ok(ServerView::one(&daemon, find(&daemon, &name)?).await)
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
    Ok(ServerView::one(&daemon, server).await)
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
    let (paths, source) = (daemon.snapshot().config.paths.clone(), server.status().entry.source);
    unblock(move || edit::set_enabled(&paths, &source, &name, enabled)).await?;
    daemon.reload(Reload::Asked).await?;
    server.settled(Instant::now() + SHORT_WAIT).await;
    Ok(ServerView::one(daemon, server).await)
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
