//! The audit log, and erasing history.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::api::{ApiError, State, extract::Params};
use crate::json::Raw;
use crate::store::{CallFilter, CallRow, Stamp};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The default is 100, and the most 1000.
    limit: Option<u32>,
    /// The `id` of the last call of the page before.
    before: Option<i64>,
    server: Option<String>,
    /// `owner`, or the name of an app key.
    caller: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CallList {
    calls: Vec<CallView>,
}

#[derive(Serialize, ToSchema)]
struct CallView {
    id: String,
    /// RFC 3339.
    time: String,
    /// The id of the completion whose model made the call.
    completion: Option<String>,
    caller: String,
    server: String,
    tool: String,
    /// An object with secrets masked; the start of its text if it is over 8 KiB; or null, when no text is kept.
    #[schema(value_type = Value)]
    arguments: Option<Raw>,
    /// If it was sent: `ok`, `error`, `unknown` (no answer came) or `cancelled`. If not: `denied`,
    /// `invalid`, `unanswered`, `asked` (in the chat) or `abandoned` (its request ended first).
    status: String,
    elapsed_ms: u32,
}

impl From<CallRow> for CallView {
    fn from(
        CallRow { id, run, caller, server, tool, status, elapsed_ms, arguments }: CallRow,
    ) -> Self {
        let arguments = arguments
            .map(|text| Raw::checked(&text.as_str().into()).unwrap_or_else(|_| Raw::of(&text)));
        let completion = run.map(|run| format!("chatcmpl-{run}"));
        Self {
            id: id.to_string(),
            time: id.time().to_string(),
            completion,
            caller,
            server,
            tool,
            arguments,
            status: status.into(),
            elapsed_ms,
        }
    }
}

/// Read the audit log
#[utoipa::path(get, path = "/admin/calls", tag = "history", params(Page), responses((status = OK, description = "Newest first.", body = CallList)))]
pub async fn list_calls(
    daemon: State,
    Params(Page { limit, before, server, caller }): Params<Page>,
) -> Result<Json<CallList>, ApiError> {
    let filter = CallFilter {
        before: before.map_or(Stamp::MAX, Stamp),
        server,
        caller,
        limit: limit.unwrap_or(100).min(1000),
    };
    Ok(Json(CallList {
        calls: daemon.store.calls(filter).await?.into_iter().map(CallView::from).collect(),
    }))
}

/// Erase all runs and the audit log
///
/// They are overwritten in the file, not just unlinked. Keys and grants stay, and so do
/// the `damaged_files` that were set aside earlier.
#[utoipa::path(delete, path = "/admin/history", tag = "history", responses((status = OK, description = "It is gone.", body = Object)))]
pub async fn clear_history(daemon: State) -> Result<Json<Value>, ApiError> {
    daemon.memory.clear().await?;
    Ok(Json(json!({"cleared": true, "damaged_files": daemon.store.set_aside().await})))
}
