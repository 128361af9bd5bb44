//! What the client is told about the calls that were hidden from it.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{CallHead, Step, calls::Failure};
use crate::json::{Encode, Raw, Text, Writer, encode_by_serde, encode_struct};
use crate::mcp::ToolResult;
use crate::toolbox::Denial;
use crate::transcript::Call;
use crate::wording::excerpt;

const PREVIEW_LENGTH: usize = 200;
/// Arguments can hold whole files, and some clients break on a long event.
const LARGEST_ARGUMENTS_BYTES: usize = 4096;

/// What toolmux did on the way to this answer. It is there when a tool was called.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
pub struct Report {
    /// How many times the model was asked.
    pub rounds: u32,
    pub calls: Vec<CallReport>,
    /// The limit that made the model answer before it had finished with the tools.
    pub stopped_by: Option<Cap>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ToSchema)]
pub enum Cap {
    #[serde(rename = "max_rounds")]
    Rounds,
    #[serde(rename = "max_turn_tokens")]
    Tokens,
    #[serde(rename = "max_turn_secs")]
    Time,
    #[serde(rename = "max_tool_calls")]
    Calls,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
pub struct CallReport {
    id: String,
    /// What the model called it.
    name: String,
    server: Option<String>,
    /// The server's own name for it.
    tool: Option<String>,
    /// Null if they were not an object, or over 4 KiB.
    #[schema(value_type = Option<Object>)]
    arguments: Option<Raw>,
    pub status: CallStatus,
    pub elapsed_ms: u64,
    /// The size of what the model was given.
    result_bytes: usize,
    /// Its first 200 characters.
    result_preview: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    Ok,
    /// It failed, and may have had effects.
    Error,
    Denied,
    /// There is no such tool, or the arguments did not parse.
    Invalid,
}

encode_by_serde!(Cap, CallStatus);
encode_struct!(CallReport {
    id,
    name,
    server,
    tool,
    arguments,
    status,
    elapsed_ms,
    result_bytes,
    result_preview
});

impl Encode for Report {
    fn encode(&self, out: &mut Writer) {
        let Self { rounds, calls, stopped_by } = self;
        out.object(|out| {
            out.field("rounds", rounds);
            out.field("calls", calls);
            out.optional("stopped_by", stopped_by.as_ref());
        });
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_raw().serialize(serializer)
    }
}

impl Report {
    pub(super) fn if_any(self) -> Option<Self> {
        (!self.calls.is_empty()).then_some(self)
    }

    /// Whether asking again could repeat a side effect.
    pub fn ran_a_tool(&self) -> bool {
        self.calls.iter().any(|call| matches!(call.status, CallStatus::Ok | CallStatus::Error))
    }

    /// Drops the arguments and previews, for where space is short.
    pub fn abridge(&mut self) {
        for call in &mut self.calls {
            call.arguments = None;
            call.result_preview.clear();
        }
    }
}

impl CallReport {
    pub fn new(
        call: &CallHead,
        outcome: &Result<ToolResult, Failure>,
        elapsed: Duration,
        result: &Text,
    ) -> Self {
        let status = match outcome {
            Ok(result) if !result.is_error => CallStatus::Ok,
            Ok(_) | Err(Failure::Denied(Denial::Failed(_))) => CallStatus::Error,
            Err(Failure::Invalid(_) | Failure::Denied(Denial::BadArguments(_))) => {
                CallStatus::Invalid
            }
            Err(Failure::Denied(_) | Failure::Declined(_) | Failure::Withheld(_)) => {
                CallStatus::Denied
            }
        };
        let elapsed_ms = elapsed.as_millis().try_into().unwrap_or(u64::MAX);
        Self { status, elapsed_ms, ..Self::of(call, result) }
    }

    pub fn interrupted(call: &Call, result: &Text) -> Self {
        Self::of(
            &CallHead::new(
                &call.id,
                &call.name,
                None,
                call.arguments.as_ref().unwrap_or(&Raw::NULL),
            ),
            result,
        )
    }

    fn of(call: &CallHead, result: &Text) -> Self {
        let is_shown = |arguments: &&Raw| {
            arguments.is_object() && arguments.as_str().len() <= LARGEST_ARGUMENTS_BYTES
        };
        Self {
            id: call.id.clone(),
            name: excerpt(&call.name, PREVIEW_LENGTH).into(),
            server: call.server.clone(),
            tool: call.tool.clone(),
            arguments: Some(&call.arguments).filter(is_shown).cloned(),
            status: CallStatus::Error,
            elapsed_ms: 0,
            result_bytes: result.decoded_len(),
            result_preview: result.start(PREVIEW_LENGTH),
        }
    }

    /// The step that was told when the call ended, from what the record holds.
    pub fn recap(&self, results: &HashMap<&str, &Text>) -> Option<Step> {
        let Self { id, name, server, tool, arguments, status, elapsed_ms, .. } = self.clone();
        let result = (*results.get(&*id)?).clone();
        let call = CallHead {
            server,
            tool,
            ..CallHead::new(&id, &name, None, &arguments.unwrap_or(Raw::EMPTY_OBJECT))
        };
        Some(Step::Called { call: call.into(), status, elapsed_ms, result })
    }
}
