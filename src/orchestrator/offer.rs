//! Which of our tools a round offers. A call of any other is not run.

use std::sync::Arc;

use super::{CallHead, record::Record};
use crate::json::Raw;
use crate::toolbox::{Catalog, Entry, Selection};
use crate::transcript::{Call, Prompt, ToolChoice, ToolList};
use crate::upstream::Route;

pub struct Offer {
    catalog: Arc<Catalog>,
    selection: Selection,
    pub tools: Arc<ToolList>,
}

impl Offer {
    pub fn new(
        catalog: Arc<Catalog>,
        prompt: &Prompt,
        selection: &Selection,
        route: &Route,
        left_out: &[String],
    ) -> Self {
        let allowed = match &prompt.tool_choice {
            ToolChoice::Among { names, .. } => Some(names),
            _ => None,
        };
        // Where the client has a tool of the same name, the client's wins.
        let keep = |name: &str| {
            !prompt.has_tool(name)
                && !left_out.iter().any(|n| n == name)
                && allowed.is_none_or(|names| names.iter().any(|n| n == name))
        };
        let narrows = allowed.is_some()
            || !left_out.is_empty()
            || prompt.tools.iter().any(|tool| catalog.get(&tool.name).is_some());
        let none = Selection::NONE;
        let tools = catalog
            .offer(if route.takes_tools() { selection } else { &none }, narrows.then_some(&keep));
        Self { catalog, selection: selection.clone(), tools }
    }

    pub fn entry(&self, name: &str) -> Option<&Arc<Entry>> {
        self.catalog.get(name).filter(|_| self.tools.has(name))
    }

    pub fn head(&self, call: &Call, record: &Record) -> CallHead {
        let entry = self.entry(&call.name).or_else(|| self.denied(&call.name));
        CallHead {
            approval: record.request_for(&call.id),
            is_resumed: record.question.is_some(),
            ..CallHead::new(call, entry.map(Arc::as_ref))
        }
    }

    /// What a call of one of our own tools for resources stands for.
    pub fn resource_call(
        &self,
        name: &str,
        arguments: &Raw,
    ) -> Option<Result<(&Arc<Entry>, Raw), String>> {
        self.catalog
            .resource_call(&self.selection, name, arguments)
            .filter(|_| self.catalog.get(name).is_none() && self.tools.has(name))
    }

    /// The tool, if a rule is why it is not on offer. The door refuses it, and logs that.
    pub fn denied(&self, name: &str) -> Option<&Arc<Entry>> {
        self.catalog.get(name).filter(|entry| entry.is_denied_outright())
    }
}
