//! The tools that we offer to a model.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::config::Dialect;
use crate::json::{Raw, Text, Writer};

#[derive(Debug)]
pub struct ToolDefinition {
    pub name: String,
    pub description: Option<Text>,
    pub parameters: Raw,
}

impl ToolDefinition {
    /// The members that a function has in every OpenAI dialect.
    pub fn write_members(&self, out: &mut Writer) {
        out.field("name", &self.name);
        out.optional("description", self.description.as_ref());
        out.field("parameters", &self.parameters);
    }
}

/// A list that is serialized once for each dialect, however many requests offer it.
pub struct ToolList {
    pub tools: Vec<Arc<ToolDefinition>>,
    encoded: [OnceLock<Bytes>; Dialect::COUNT],
}

impl ToolList {
    pub const fn new(tools: Vec<Arc<ToolDefinition>>) -> Self {
        Self { tools, encoded: [const { OnceLock::new() }; Dialect::COUNT] }
    }

    /// The tools joined by commas, for [`Writer::splice`].
    pub fn encoded(&self, dialect: Dialect, encode: fn(&ToolDefinition, &mut Writer)) -> &Bytes {
        let all = |out: &mut Writer| self.tools.iter().for_each(|tool| encode(tool, out));
        self.encoded[dialect as usize].get_or_init(|| Writer::build(all).into_bytes())
    }

    /// Its size, as it was last sent.
    pub fn sent_bytes(&self) -> usize {
        self.encoded.iter().filter_map(OnceLock::get).map(Bytes::len).max().unwrap_or(0)
    }

    pub fn has(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }
}

impl FromIterator<Arc<ToolDefinition>> for ToolList {
    fn from_iter<I: IntoIterator<Item = Arc<ToolDefinition>>>(tools: I) -> Self {
        Self::new(tools.into_iter().collect())
    }
}
