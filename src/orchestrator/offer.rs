//! Which of our tools a round offers. A call of any other is not run.

use std::sync::Arc;

use super::Task;
use crate::toolbox::{Catalog, Entry, Selection};
use crate::transcript::{Mode, Prompt, ToolChoice, ToolList};

pub struct Offer {
    catalog: Arc<Catalog>,
    pub tools: Arc<ToolList>,
}

pub fn servers(task: &Task) -> &Selection {
    static NONE: Selection = Selection::NONE;
    let wants_none = matches!(task.prompt.tool_choice, ToolChoice::Mode(Mode::None));
    if wants_none || !task.route.takes_tools() { &NONE } else { &task.selection }
}

impl Offer {
    pub fn new(catalog: Arc<Catalog>, prompt: &Prompt, selection: &Selection) -> Self {
        let allowed = match &prompt.tool_choice {
            ToolChoice::Among { names, .. } => Some(names),
            _ => None,
        };
        // Where the client has a tool of the same name, the client's wins.
        let keep = |name: &str| {
            !prompt.has_tool(name) && allowed.is_none_or(|names| names.iter().any(|n| n == name))
        };
        let narrows =
            allowed.is_some() || prompt.tools.iter().any(|tool| catalog.get(&tool.name).is_some());
        let tools = catalog.offer(selection, narrows.then_some(&keep));
        Self { catalog, tools }
    }

    pub fn entry(&self, name: &str) -> Option<&Arc<Entry>> {
        self.catalog.get(name).filter(|_| self.tools.has(name))
    }

    /// Whether a rule is why this tool is not on offer.
    pub fn denies(&self, name: &str) -> bool {
        self.catalog.get(name).is_some_and(|entry| entry.is_denied_outright())
    }
}
