//! Profiles: a model with its tools and instructions, under a name of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Pattern;

/// It appears as a model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// As `upstream/model`. The default is `default_model`.
    pub model: Option<String>,
    /// The models to try next, when one fails before it has said anything.
    #[serde(default)]
    pub fallbacks: Vec<String>,
    /// Offers only these servers' tools. An empty list offers none.
    pub servers: Option<Vec<String>>,
    /// Offers only the tools that match, as rules spell them.
    pub tools: Option<Vec<Pattern>>,
    /// Goes in front of the client's own system prompt.
    pub system_prompt: Option<String>,
    pub approvals: Option<Approver>,
    /// Shows tool calls and waits as reasoning. The default is on with `approvals = "chat"`.
    pub activity: Option<bool>,
    /// Gives this profile's models the results that other upstreams saw earlier in the chat.
    #[serde(default)]
    pub share_memory: bool,
}

/// Who is asked about a call that needs approval.
#[derive(
    Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Approver {
    /// The request waits for the owner, at a terminal or through the admin routes.
    Owner,
    /// The question is the reply, and the user's next message answers it.
    Chat,
}
