//! The tools that we offer to a model.

use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::json::{Raw, Text, Writer};
use crate::provider::{Dialect, SchemaRules};
use crate::sync::lock;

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

/// A list that is serialized once for each kind of provider, however many requests offer it.
pub struct ToolList {
    pub tools: Vec<Arc<ToolDefinition>>,
    /// A list that this one begins with, and whose encoding it shares.
    start: Option<Arc<Self>>,
    encoded: Mutex<Vec<(Dialect, SchemaRules, Bytes)>>,
}

impl ToolList {
    pub const fn new(tools: Vec<Arc<ToolDefinition>>) -> Self {
        Self { tools, start: None, encoded: Mutex::new(Vec::new()) }
    }

    pub fn followed_by(self: Arc<Self>, more: Vec<Arc<ToolDefinition>>) -> Self {
        let tools = self.tools.iter().cloned().chain(more).collect();
        Self { start: Some(self), ..Self::new(tools) }
    }

    /// The tools joined by commas, for [`Writer::splice`].
    pub fn encoded(
        &self,
        dialect: Dialect,
        rules: &SchemaRules,
        encode: fn(&ToolDefinition, &mut Writer),
    ) -> Bytes {
        if self.is_empty() {
            return Bytes::new();
        }
        let mut known = lock(&self.encoded);
        if let Some((.., bytes)) = known.iter().find(|form| form.0 == dialect && form.1 == *rules) {
            return bytes.clone();
        }
        let (start, shared) = self
            .start
            .as_ref()
            .map(|start| (start.encoded(dialect, rules, encode), start.tools.len()))
            .unwrap_or_default();
        let repaired = self.tools[shared..].iter().map(|tool| ToolDefinition {
            name: tool.name.clone(),
            description: tool.description.clone().map(Text::repaired),
            parameters: rules.repair(&tool.parameters),
        });
        let bytes = Writer::build(|out| {
            out.splice(&start);
            repaired.for_each(|tool| encode(&tool, out));
        })
        .into_bytes();
        known.push((dialect, rules.clone(), bytes.clone()));
        bytes
    }

    /// Its size, once it has been sent.
    pub fn sent_bytes(&self) -> usize {
        lock(&self.encoded).last().map_or(0, |(.., bytes)| bytes.len())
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
