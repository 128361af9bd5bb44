//! The `mcp` tools that name our servers: what they narrow, and what they want to be asked about.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::items::ToolListing;
use super::tools::Tools;
use crate::api::admin::servers::no_such_server;
use crate::api::{ApiError, auth::Principal};
use crate::config::{Approver, Config, Pattern};
use crate::json::{Object, Raw, Writer};
use crate::orchestrator::{Task, Vetting};
use crate::toolbox::{Catalog, Entry};
use crate::transcript::{Mode, ToolChoice};
use crate::wording::excerpt;

#[derive(Default)]
pub struct Servers {
    named: Vec<Named>,
    /// The labels of those that the provider reaches itself.
    pub hosted: Vec<String>,
    /// The servers, or single tools, in `tool_choice`.
    pub chosen: Vec<(String, Option<String>)>,
}

#[derive(Deserialize)]
struct Named {
    server_label: String,
    allowed_tools: Option<Filter>,
    require_approval: Option<Approval>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a filter is a list of names, or an object with `tool_names` or `read_only`"
)]
enum Filter {
    Names(Vec<String>),
    Traits { tool_names: Option<Vec<String>>, read_only: Option<bool> },
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "`require_approval` is \"always\", \"never\", or an object with filters under those names"
)]
enum Approval {
    All(When),
    Some { always: Option<Filter>, never: Option<Filter> },
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum When {
    Always,
    Never,
}

impl Servers {
    pub fn add(&mut self, tool: &Raw) -> Result<(), ApiError> {
        let named = tool
            .parse()
            .map_err(|error| ApiError::invalid("tools", format!("In an `mcp` tool: {error}.")))?;
        self.named.push(named);
        Ok(())
    }

    /// The round that asked goes on under this request's terms, so it must not go on under none.
    pub fn inherit(&mut self, asked_with: Vec<Raw>) -> Result<(), ApiError> {
        if self.named.is_empty() {
            self.named = Tools::read(Some(Writer::raw_list(&asked_with)), None)?.servers.named;
        }
        let message = "An `mcp_approval_response` needs the `mcp` tools of the request that asked, in `tools`.";
        if self.named.is_empty() { Err(ApiError::invalid("input", message)) } else { Ok(()) }
    }

    pub fn is_ours(&self, choice: &Object) -> bool {
        choice.read("server_label").is_some_and(|label| !self.hosted.contains(&label))
    }

    /// Labels can narrow the servers that the key and the profile allow, and never widen them.
    pub fn choose(&self, task: &mut Task, config: &Config) -> Result<(), ApiError> {
        if self.named.is_empty() || task.selection.servers.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let known = || config.servers.keys().filter(|name| task.selection.names(name));
        let labels: Vec<_> = self.named.iter().map(|named| named.server_label.clone()).collect();
        if let Some(unknown) = labels.iter().find(|&label| !known().any(|name| name == label)) {
            return Err(ApiError::invalid(
                "tools",
                format!("In an `mcp` tool: {}", no_such_server(unknown, known())),
            ));
        }
        task.selection.servers = Some(labels);
        Ok(())
    }

    /// Gives the tools of each named server that the conversation has not `listed` yet.
    pub fn apply(
        self,
        task: &mut Task,
        catalog: &Catalog,
        who: &Principal,
        listed: &[String],
    ) -> Result<Vec<ToolListing>, ApiError> {
        if self.named.is_empty() && self.chosen.is_empty() {
            return Ok(Vec::new());
        }
        let is_allowed = |entry: &&Arc<Entry>| {
            let mut filters = self
                .named
                .iter()
                .filter(|named| named.is_about(entry))
                .filter_map(|named| named.allowed_tools.as_ref());
            task.selection.takes(entry)
                && !entry.is_denied_outright()
                && filters.all(|filter| filter.takes(entry))
        };
        let entries: Vec<_> = catalog.entries().filter(is_allowed).cloned().collect();
        if self.named.iter().any(|named| named.allowed_tools.is_some()) {
            let names =
                entries.iter().filter_map(|entry| Pattern::try_from(entry.rule_name.clone()).ok());
            task.selection.tools = Some(names.collect());
        }
        self.force(task, &entries)?;

        let labels = self.named.iter().map(|named| &named.server_label);
        let lists = labels
            .filter(|label| task.selection.names(label) && !listed.contains(label))
            .map(|label| ToolListing {
                label: label.clone(),
                entries: entries
                    .iter()
                    .filter(|entry| entry.server.name == *label)
                    .cloned()
                    .collect(),
                is_down: catalog.unlisted(&task.selection).any(|server| server.name == *label),
            });
        let (lists, named) = (lists.collect(), self.named);
        task.policy.vetting = (!named.is_empty()).then(|| Vetting {
            wants: Box::new(move |entry| {
                named.iter().any(|named| named.is_about(entry) && named.vets(entry))
            }),
            speaks_for_owner: who.key.is_none() || task.policy.approver == Approver::Chat,
        });
        Ok(lists)
    }

    /// Puts the servers in `tool_choice` in terms of the functions that the model sees.
    fn force(&self, task: &mut Task, entries: &[Arc<Entry>]) -> Result<(), ApiError> {
        let Some((label, _)) = self.chosen.first() else { return Ok(()) };
        let is_chosen = |entry: &&Arc<Entry>| {
            self.chosen.iter().any(|(label, tool)| {
                *label == entry.server.name
                    && tool.as_ref().is_none_or(|tool| *tool == entry.tool.name)
            })
        };
        let ours: Vec<_> =
            entries.iter().filter(is_chosen).map(|entry| entry.definition.name.clone()).collect();
        let function =
            |name: &String| Raw::of(&json!({"type": "function", "function": {"name": name}}));
        let prompt = &mut task.prompt;
        match (&mut prompt.tool_choice, &ours[..]) {
            (_, []) => {
                let message = format!(
                    "`tool_choice` names no tool that `{}` has on offer.",
                    excerpt(label, 200)
                );
                return Err(ApiError::invalid("tool_choice", message));
            }
            (ToolChoice::Among { names, tools, .. }, _) => {
                *tools = Raw::of(
                    &tools
                        .list()
                        .into_iter()
                        .flatten()
                        .chain(ours.iter().map(function))
                        .collect::<Vec<_>>(),
                );
                names.extend(ours);
            }
            (choice, [name]) => {
                *choice = ToolChoice::Named { name: name.clone(), raw: function(name) }
            }
            (choice, _) if ours.len() == entries.len() && prompt.tools.is_empty() => {
                *choice = ToolChoice::Mode(Mode::Required)
            }
            (choice, _) => {
                let tools = Raw::of(&ours.iter().map(function).collect::<Vec<_>>());
                *choice = ToolChoice::Among { mode: Mode::Required, names: ours, tools };
            }
        }
        Ok(())
    }
}

impl Named {
    fn is_about(&self, entry: &Entry) -> bool {
        self.server_label == entry.server.name
    }

    /// As at OpenAI, the client is asked unless it says otherwise.
    fn vets(&self, entry: &Entry) -> bool {
        let takes =
            |filter: &Option<Filter>| filter.as_ref().is_some_and(|filter| filter.takes(entry));
        match &self.require_approval {
            None => true,
            Some(Approval::All(when)) => *when == When::Always,
            Some(Approval::Some { always, never }) => takes(always) || !takes(never),
        }
    }
}

impl Filter {
    fn takes(&self, entry: &Entry) -> bool {
        match self {
            Self::Names(names) => names.contains(&entry.tool.name),
            Self::Traits { tool_names, read_only } => {
                tool_names.as_ref().is_none_or(|names| names.contains(&entry.tool.name))
                    && read_only.is_none_or(|wanted| wanted == entry.tool.read_only)
            }
        }
    }
}
