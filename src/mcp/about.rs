//! What a server has besides its tools.

use serde::{Deserialize, Serialize};

use crate::json::{Raw, Text};

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct About {
    pub capabilities: Option<Raw>,
    pub instructions: Option<Text>,
    pub resources: Vec<Raw>,
    pub templates: Vec<Raw>,
    pub prompts: Vec<Raw>,
}

impl About {
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities
            .as_ref()
            .and_then(Raw::object)
            .is_some_and(|all| all.get(capability).is_some())
    }

    /// Whether a flag such as `listChanged` is set under the capability.
    pub fn promises(&self, capability: &str, flag: &str) -> bool {
        self.capabilities.as_ref().and_then(|all| all.object()?.object(capability)?.read(flag))
            == Some(true)
    }

    pub fn has_resources(&self) -> bool {
        !self.resources.is_empty() || !self.templates.is_empty()
    }
}
