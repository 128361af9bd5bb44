//! The shapes of a response, for the API description only: real ones pass through as bytes.
#![expect(dead_code, reason = "only their schemas are used")]

use serde_json::Value;
use utoipa::ToSchema;

use crate::orchestrator::Report;

/// As for OpenAI. `background` and `conversation` are refused.
#[derive(ToSchema)]
pub struct ResponseRequest {
    /// `upstream/model`, a profile, or a bare name that only one upstream serves.
    model: String,
    /// A text, or a list of items.
    input: Option<Value>,
    instructions: Option<String>,
    previous_response_id: Option<String>,
    /// The default is true.
    store: Option<bool>,
    stream: Option<bool>,
    /// Your own functions, `mcp` tools, and a Responses upstream's built-in tools.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<Vec<Value>>,
    tool_choice: Option<Value>,
}

#[derive(ToSchema)]
pub struct ResponseObject {
    id: String,
    object: String,
    created_at: u64,
    model: String,
    status: String,
    #[schema(value_type = Vec<Object>)]
    output: Vec<Value>,
    /// Summed over the rounds.
    #[schema(value_type = Option<Object>)]
    usage: Option<Value>,
    toolmux: Option<Report>,
}
