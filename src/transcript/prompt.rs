//! What a client asks of the model, apart from the messages.

use serde::Deserialize;

use super::ForeignPrompt;
use crate::json::{Object, Raw};
use crate::provider::Dialect;

#[derive(Default)]
pub struct Prompt {
    /// Every member of the request that the loop has no business with, in Chat Completions' terms.
    pub options: Object,
    pub tools: Vec<ClientTool>,
    pub tool_choice: ToolChoice,
    pub stream: bool,
    /// The answer must be one JSON value, so text from earlier rounds cannot go in front of it.
    pub wants_json: bool,
    pub foreign: Option<Box<ForeignPrompt>>,
}

/// A tool that the client runs itself.
pub struct ClientTool {
    pub name: String,
    pub raw: Raw,
}

#[derive(Clone, Debug, Default)]
pub enum ToolChoice {
    #[default]
    Unset,
    Mode(Mode),
    /// This tool and no other.
    Named {
        name: String,
        raw: Raw,
    },
    /// `allowed_tools`: the mode holds among these alone.
    Among {
        mode: Mode,
        names: Vec<String>,
        tools: Raw,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    None,
    Auto,
    /// Mistral's word for it is `any`.
    #[serde(alias = "any")]
    Required,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Auto => "auto",
            Self::Required => "required",
        }
    }
}

impl Prompt {
    pub fn max_tokens(&self) -> Option<usize> {
        self.options.read("max_completion_tokens").or_else(|| self.options.read("max_tokens"))
    }

    /// The request as it came, if it came in this API.
    pub fn in_terms_of(&self, api: Dialect) -> Option<&ForeignPrompt> {
        self.foreign.as_deref().filter(|foreign| foreign.api == api)
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}
