//! The audit log, and erasing history.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::page::Page;
use crate::api::{ApiError, Code, State, extract::Params};
use crate::json::Raw;
use crate::store::{AuditStatus, CallFilter, CallRow, Stamp};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only the calls of this run.
    run: Option<i64>,
    server: Option<String>,
    /// The server's own name for it.
    tool: Option<String>,
    #[param(inline)]
    status: Option<AuditStatus>,
    /// `owner`, or the name of an app key.
    caller: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CallList {
    calls: Vec<CallView>,
    /// The `before` for the next page, if this one is full.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct CallView {
    id: String,
    /// RFC 3339.
    time: String,
    /// The id of the run whose model made the call.
    run: Option<String>,
    /// The id of the completion that the run gave.
    completion: Option<String>,
    caller: String,
    server: String,
    tool: String,
    /// An object with secrets masked; the start of its text if it is over 8 KiB; or null, when no text is kept.
    #[schema(value_type = Value)]
    arguments: Option<Raw>,
    status: AuditStatus,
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
            run: run.map(|run| run.to_string()),
            completion,
            caller,
            server,
            tool,
            arguments,
            status,
            elapsed_ms,
        }
    }
}

/// Read the audit log
#[utoipa::path(get, path = "/admin/calls", tag = "history", params(Page, Filter), responses((status = OK, description = "Newest first.", body = CallList)))]
pub async fn list_calls(
    daemon: State,
    Params(page): Params<Page>,
    Params(Filter { run, server, tool, status, caller }): Params<Filter>,
) -> Result<Json<CallList>, ApiError> {
    let (before, limit) = (page.before(), page.limit());
    let filter = CallFilter { before, run: run.map(Stamp), server, tool, caller, status, limit };
    let calls = daemon.store.calls(filter).await?;
    let next = page.next(calls.iter().map(|call| call.id));
    Ok(Json(CallList { calls: calls.into_iter().map(CallView::from).collect(), next }))
}

/// Erase all runs, their timelines and large results, the audit log, and what was typed in `toolmux chat`
///
/// They are overwritten in the file, not just unlinked. Keys and grants stay, and so do
/// the `damaged_files` that were set aside earlier.
#[utoipa::path(delete, path = "/admin/history", tag = "history", responses((status = OK, description = "It is gone.", body = Object)))]
pub async fn clear_history(daemon: State) -> Result<Json<Value>, ApiError> {
    let cleared = daemon.clear_history().await;
    cleared.map_err(|error| ApiError::new(Code::StoreUnavailable, error.to_string()))?;
    Ok(Json(json!({"cleared": true, "damaged_files": daemon.store.set_aside().await})))
}
