//! The shapes of a chat, for the API description only: real ones pass through as bytes.
#![expect(dead_code, reason = "only their schemas are used")]

use serde_json::Value;
use utoipa::ToSchema;

use crate::orchestrator::Report;

/// As for OpenAI. Members that are not listed here go to the upstream as they came.
#[derive(ToSchema)]
pub struct ChatRequest {
    /// `upstream/model`, or a bare name that only one upstream serves.
    model: String,
    #[schema(value_type = Vec<Object>, min_items = 1)]
    messages: Vec<Value>,
    stream: Option<bool>,
    /// Your own tools, which you run yourself.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<Vec<Value>>,
    /// `"none"` offers no MCP tools. A choice that forces one of them holds for one round.
    tool_choice: Option<Value>,
}

#[derive(ToSchema)]
pub struct ChatCompletion {
    id: String,
    object: String,
    created: u64,
    model: String,
    #[schema(value_type = Vec<Object>)]
    choices: Vec<Value>,
    /// Summed over the rounds.
    #[schema(value_type = Option<Object>)]
    usage: Option<Value>,
    toolmux: Option<Report>,
}
