//! The daemon as a whole: what it runs on, and reading that again.

use axum::Json;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::servers::ServerList;
use crate::api::{ApiError, State, extract::Params};

use crate::daemon::Reload;
use crate::supervisor::Changes;

#[derive(Serialize, ToSchema)]
pub struct Status {
    version: &'static str,
    pid: u32,
    /// The settings file, which need not exist.
    config: String,
}

#[derive(Serialize, ToSchema)]
pub struct RefreshReply {
    tool_count: usize,
    /// By server. Such a server keeps its old list.
    #[schema(value_type = std::collections::HashMap<String, String>)]
    errors: IndexMap<String, String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReloadOptions {
    /// Restart every enabled server, changed or not.
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, ToSchema)]
pub struct ReloadReply {
    #[serde(flatten)]
    changes: Changes,
    #[serde(flatten)]
    servers: ServerList,
}

/// Describe the daemon
#[utoipa::path(get, path = "/admin/status", tag = "daemon", responses((status = OK, description = "The daemon.", body = Status)))]
pub async fn get_status(daemon: State) -> Json<Status> {
    let config = daemon.snapshot().config.paths.config.display().to_string();
    Json(Status { version: env!("CARGO_PKG_VERSION"), pid: std::process::id(), config })
}

/// List every server's tools again
#[utoipa::path(post, path = "/admin/refresh", tag = "daemon", responses((status = OK, description = "The result.", body = RefreshReply)))]
pub async fn refresh(daemon: State) -> Json<RefreshReply> {
    let errors = daemon.refresh().await;
    Json(RefreshReply { tool_count: daemon.toolbox.catalog().entries().count(), errors })
}

/// Read the configuration again
///
/// Restarts the servers that changed, retries those that failed, and lists the others' tools again.
/// A file that does not load is a 400 that names it and the line, and nothing changes.
#[utoipa::path(post, path = "/admin/reload", tag = "daemon", params(ReloadOptions),
    responses((status = OK, description = "What changed, after a short wait for servers to start.", body = ReloadReply)))]
pub async fn reload(
    daemon: State,
    Params(options): Params<ReloadOptions>,
) -> Result<Json<ReloadReply>, ApiError> {
    let changes =
        daemon.reload(if options.all { Reload::AskedForAll } else { Reload::Asked }).await?;
    Ok(Json(ReloadReply { changes, servers: ServerList::of(&daemon).await }))
}
