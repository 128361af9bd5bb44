//! Which of our tools a round offers, and what a call of each stands for. No other call is run.

use std::sync::Arc;

use super::calls::Failure;
use super::fit::Budget;
use super::{CallHead, Policy, record::Record};
use crate::config::ToolSearch;
use crate::json::Raw;
use crate::results::{self, READ_TOOL};
use crate::script::SCRIPT_TOOL;
use crate::toolbox::{
    CALL_TOOL, Catalog, Denial, Entry, MOST_TOOLS, SEARCH_TOOL, Selection, Shelf, wrapped_call,
};
use crate::transcript::{Call, Prompt, ToolChoice, ToolList};
use crate::wording::{excerpt, near};

pub struct Offer {
    pub catalog: Arc<Catalog>,
    pub selection: Selection,
    pub shelf: Arc<Shelf>,
    pub tools: Arc<ToolList>,
    pub budget: Budget,
    /// Whether the model has only an index of the tools.
    pub is_deferred: bool,
}

/// What an offer depends on.
pub struct Terms<'a> {
    pub prompt: &'a Prompt,
    pub policy: &'a Policy,
    pub selection: &'a Selection,
    pub budget: Budget,
    pub left_out: &'a [String],
    pub has_cut_results: bool,
}

pub enum Target<'a> {
    /// With the arguments that it is to get.
    Tool(&'a Arc<Entry>, Raw),
    Own(OwnTool, Raw),
}

#[derive(Clone, Copy, PartialEq)]
pub enum OwnTool {
    Search,
    Read,
    Script,
}

impl Offer {
    pub fn new(
        catalog: Arc<Catalog>,
        Terms { prompt, policy, selection, budget, left_out, has_cut_results }: Terms,
    ) -> Self {
        let shelf = catalog.shelf(selection);
        let allowed = if let ToolChoice::Among { names, .. } = &prompt.tool_choice {
            Some(names)
        } else {
            None
        };
        let (ours, theirs) = (shelf.whole().tools.len(), prompt.tools.len());
        let are_too_many = policy.tool_search == ToolSearch::Auto
            && ours + theirs > MOST_TOOLS
            && ours > 4
            && theirs < MOST_TOOLS - 4;
        let is_deferred = allowed.is_none() && (shelf.defers(budget.context) || are_too_many);
        let mut tools =
            if is_deferred { shelf.deferred(budget.index) } else { shelf.whole().clone() };

        let forced = match &prompt.tool_choice {
            ToolChoice::Named { name, .. } if is_deferred => {
                shelf.get(name).map(|entry| entry.definition.clone())
            }
            _ => None,
        };
        // A short list does without the reader until there is something to read.
        let reader = (is_deferred || has_cut_results).then(|| results::definition().clone());
        let scripts =
            policy.code_mode.then(|| shelf.script_tool(if is_deferred { 0 } else { budget.index }));
        let mut more: Vec<_> = [reader, scripts]
            .into_iter()
            .flatten()
            .filter(|own| catalog.get(&own.name).is_none())
            .collect();
        more.extend(forced);
        if ours > 0 && !more.is_empty() {
            tools = Arc::new(tools.followed_by(more));
        }

        // Where the client has a tool of the same name, the client's wins.
        let is_out = |name: &String| {
            prompt.has_tool(name)
                || left_out.contains(name)
                || allowed.is_some_and(|names| !names.contains(name))
        };
        let may_clash = |name: &str| name.starts_with("toolmux_") || catalog.get(name).is_some();
        if allowed.is_some()
            || !left_out.is_empty()
            || prompt.tools.iter().any(|tool| may_clash(&tool.name))
        {
            tools =
                Arc::new(tools.tools.iter().filter(|tool| !is_out(&tool.name)).cloned().collect());
        }
        Self { catalog, selection: selection.clone(), shelf, tools, budget, is_deferred }
    }

    /// The tool that a model reaches by this name.
    pub fn entry(&self, name: &str) -> Option<&Arc<Entry>> {
        match self.is_deferred {
            true => self.shelf.get(name),
            false => self.catalog.get(name).filter(|_| self.tools.has(name)),
        }
    }

    pub fn target(&self, call: &Call) -> Result<Target<'_>, Failure> {
        let arguments = || call.arguments.clone().map_err(Denial::BadArguments);
        let name = call.name.as_str();
        if let Some(entry) = self.entry(name).or_else(|| self.denied(name)) {
            return Ok(Target::Tool(entry, arguments()?));
        }
        if !self.tools.has(name) && name != READ_TOOL {
            return match self.is_deferred {
                true => Ok(Target::Tool(
                    self.shelf.resolve(name).map_err(Failure::advice)?,
                    arguments()?,
                )),
                false => Err(self.unknown(name)),
            };
        }
        let (entry, arguments) = match (name, arguments()?) {
            (SEARCH_TOOL, arguments) => return Ok(Target::Own(OwnTool::Search, arguments)),
            (READ_TOOL, arguments) => return Ok(Target::Own(OwnTool::Read, arguments)),
            (SCRIPT_TOOL, arguments) => return Ok(Target::Own(OwnTool::Script, arguments)),
            (CALL_TOOL, wrapped) => self.shelf.unwrap_call(&wrapped).or_else(|miscall| {
                let denied = wrapped_call(&wrapped)
                    .and_then(|(name, arguments)| Some((self.denied(&name)?, arguments)));
                denied.ok_or_else(|| Failure::advice(miscall))
            })?,
            (_, arguments) => {
                let resolved = self.catalog.resource_call(&self.selection, name, &arguments);
                resolved.ok_or_else(|| self.unknown(name))?.map_err(Denial::BadArguments)?
            }
        };
        Ok(Target::Tool(entry, arguments))
    }

    pub fn head(&self, call: &Call, record: &Record) -> CallHead {
        let head = match self.target(call) {
            Ok(Target::Tool(entry, arguments)) => {
                CallHead::new(&call.id, &call.name, Some(entry), &arguments)
            }
            _ => CallHead::new(
                &call.id,
                &call.name,
                self.entry(&call.name),
                call.arguments.as_ref().unwrap_or(&Raw::NULL),
            ),
        };
        CallHead {
            approval: record.request_for(&call.id),
            is_resumed: record.question.is_some(),
            ..head
        }
    }

    /// The tool, if a rule is why it is not on offer. The door refuses it, and logs that.
    fn denied(&self, name: &str) -> Option<&Arc<Entry>> {
        self.catalog.get(name).filter(|entry| entry.is_denied_outright())
    }

    fn unknown(&self, name: &str) -> Failure {
        let advice = match near(name, self.tools.tools.iter().map(|tool| tool.name.as_str())) {
            near if near.is_empty() => "Use only the tools that you were offered.".into(),
            near => format!("Did you mean: {}?", near.join(", ")),
        };
        Failure::advice(format!("There is no tool named `{}`. {advice}", excerpt(name, 200)))
    }
}
