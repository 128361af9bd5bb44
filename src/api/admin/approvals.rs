//! `/admin/approvals`.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::extract::{BodyText, Name, not_json};
use crate::api::{ApiError, Code, State};
use crate::toolbox::{Answer, Approval};

#[derive(Serialize, ToSchema)]
pub struct ApprovalList {
    approvals: Vec<Approval>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct ApprovalAnswer {
    decision: Answer,
    /// For a server's question: the form, filled in. Fields with a default may be left out.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    #[schema(value_type = Object)]
    content: serde_json::Map<String, serde_json::Value>,
}

/// List the calls that wait for approval
///
/// Looking counts as watching: a call then waits `permissions.timeout_secs` rather than 10 s.
#[utoipa::path(get, path = "/admin/approvals", tag = "approvals", responses((status = OK, description = "Oldest first.", body = ApprovalList)))]
pub async fn list_approvals(daemon: State) -> Json<ApprovalList> {
    Json(ApprovalList { approvals: daemon.toolbox.approvals.look() })
}

/// Answer a waiting call
#[utoipa::path(post, path = "/admin/approvals/{id}", tag = "approvals", params(("id" = String, Path)), request_body = ApprovalAnswer,
    responses((status = OK, description = "The answer was the first, and counts.", body = ApprovalAnswer)))]
pub async fn answer_approval(
    daemon: State,
    Name(id): Name,
    BodyText(body): BodyText,
) -> Result<Json<ApprovalAnswer>, ApiError> {
    let mut answer: ApprovalAnswer = serde_json::from_str(&body).map_err(not_json)?;
    if !daemon.toolbox.answer(&id, answer.decision, std::mem::take(&mut answer.content)).await? {
        let message =
            "No call with that id is waiting. It has been answered, or its request has ended.";
        return Err(ApiError::new(Code::ApprovalNotFound, message));
    }
    Ok(Json(answer))
}
