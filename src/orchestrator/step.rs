//! What the loop does between the words of the answer, for whoever shows or records it.

use std::sync::Arc;

use serde::Serialize;

use super::report::CallStatus;
use crate::json::{Raw, Text};
use crate::toolbox::Entry;

use crate::upstream::Route;

pub enum Step {
    /// A round begins. It ends with `Answered` or `Unanswered`, unless the client hangs up.
    Asking { route: Route, sent_bytes: usize, tool_bytes: usize },
    /// `usage` is in the terms of Chat Completions.
    Answered { usage: Option<Raw>, finish_reason: String },
    /// The round has failed. Another may follow, lighter or with a fallback model.
    Unanswered,
    /// Comes before the call is sent.
    Calling(Box<CallHead>),
    /// Every call ends with this, also one that was never sent.
    Called { call: Box<CallHead>, status: CallStatus, elapsed_ms: u64, result: Text },
}

#[derive(Clone, Serialize)]
pub struct CallHead {
    pub id: String,
    /// What the model called it.
    pub name: String,
    /// `None` for a tool that is ours, or nobody's.
    pub server: Option<String>,
    pub tool: Option<String>,
    pub arguments: Raw,
    /// The id under which the client was asked about it.
    #[serde(skip)]
    pub approval: Option<String>,
    /// Whether an earlier run made it, and then waited for the client.
    #[serde(skip)]
    pub is_resumed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_in_script: bool,
}

impl CallHead {
    pub fn new(id: &str, name: &str, entry: Option<&Arc<Entry>>, arguments: &Raw) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            server: entry.map(|entry| entry.server.name.clone()),
            tool: entry.map(|entry| entry.tool.name.clone()),
            arguments: arguments.on_one_line(),
            approval: None,
            is_resumed: false,
            is_in_script: false,
        }
    }
}
