//! The part of a catalog that one selection sees.
//!
//! Invariant: it holds nothing that the selection or a rule hides, and whatever takes a look at
//! every tool is done once for a shelf, never for a request.

use std::sync::{Arc, OnceLock};

use super::recent::Recent;
use super::spellings::{Spellings, Unresolved};
use super::{Catalog, Entry, Selection, deferred, resources};
use crate::config::ToolSearch;
use crate::script;
use crate::transcript::{ToolDefinition, ToolList};
use crate::wording::excerpt;

/// OpenAI refuses more.
pub const MOST_TOOLS: usize = 128;
const MOST_TOKENS: usize = 10_000;
/// Of each server's instructions, so that one cannot fill the context.
const INSTRUCTION_CHARACTERS: usize = 4000;
/// Less of a server's instructions than this would only mislead.
const SHORTEST_INSTRUCTIONS: usize = 200;

pub struct Shelf {
    /// Where its tools are in the catalog.
    pub(super) positions: Vec<usize>,
    tools: Vec<Arc<Entry>>,
    resource_servers: Vec<String>,
    resource_tools: Vec<Arc<ToolDefinition>>,
    whole: Arc<ToolList>,
    tokens: usize,
    tool_search: ToolSearch,
    spellings: OnceLock<Spellings>,
    deferred: Recent<usize, Arc<ToolList>>,
    instructions: Recent<usize, Arc<str>>,
    script_tools: Recent<usize, Arc<ToolDefinition>>,
}

impl Shelf {
    pub(super) fn new(catalog: &Catalog, selection: &Selection) -> Self {
        let (positions, tools): (Vec<_>, Vec<_>) = (0..)
            .zip(catalog.entries())
            .filter(|(_, entry)| selection.takes(entry) && !entry.is_denied_outright())
            .map(|(at, entry)| (at, entry.clone()))
            .unzip();
        let resource_servers = catalog.servers_with_resources(selection);
        let mut resource_tools = resources::tools(&resource_servers);
        resource_tools
            .retain(|tool| !resource_servers.is_empty() && catalog.get(&tool.name).is_none());
        let definitions = tools.iter().map(|entry| &entry.definition).chain(&resource_tools);
        Self {
            whole: Arc::new(definitions.cloned().collect()),
            tokens: tools.iter().map(|entry| entry.tokens()).sum(),
            tool_search: catalog.config.settings.features.tool_search,
            positions,
            tools,
            resource_servers,
            resource_tools,
            spellings: OnceLock::new(),
            deferred: Recent::default(),
            instructions: Recent::default(),
            script_tools: Recent::default(),
        }
    }

    /// Every tool, and the two for resources.
    pub fn whole(&self) -> &Arc<ToolList> {
        &self.whole
    }

    /// Roughly what the whole list costs in every round.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Whether a model with a context of this many tokens should get the deferred list.
    pub fn defers(&self, context_tokens: Option<usize>) -> bool {
        let most_tokens = context_tokens.map_or(MOST_TOKENS, |all| MOST_TOKENS.min(all / 4));
        match self.tool_search {
            ToolSearch::Never => false,
            ToolSearch::Always => !self.tools.is_empty(),
            ToolSearch::Auto => self.whole.tools.len() > MOST_TOOLS || self.tokens > most_tokens,
        }
    }

    /// The tools to search and to call, then those for resources, in about `bytes` of JSON.
    pub fn deferred(&self, bytes: usize) -> Arc<ToolList> {
        self.deferred.get_or_make(&bytes, || {
            let names_servers = self.resource_servers.concat().len() <= bytes / 16;
            let mut for_resources =
                resources::tools(if names_servers { &self.resource_servers } else { &[] });
            for_resources.retain(|tool| self.resource_tools.iter().any(|t| t.name == tool.name));
            Arc::new(deferred::list(&self.tools, for_resources, bytes))
        })
    }

    /// `toolmux_run_script`, with the tools' signatures if all of them fit in `bytes`.
    pub fn script_tool(&self, bytes: usize) -> Arc<ToolDefinition> {
        self.script_tools.get_or_make(&bytes, || {
            let tools = self.tools.iter().map(|entry| (entry.server.name.as_str(), &entry.tool));
            Arc::new(script::definition(tools, bytes))
        })
    }

    /// What the servers want a model to know, each under its name. Over `bytes`, the longest are cut.
    pub fn instructions(&self, bytes: usize) -> Arc<str> {
        self.instructions.get_or_make(&bytes, || {
            let paragraphs: Vec<_> = self.by_server().filter_map(|of| paragraph(&of[0])).collect();
            let paragraphs = &paragraphs[..paragraphs.len().min(bytes / SHORTEST_INSTRUCTIONS)];
            let share = fair_share(paragraphs.iter().map(|text| text.len() + 2).collect(), bytes);
            let cut = |text: &String| match text.len() + 2 <= share {
                true => text.clone(),
                false => format!("{}…", excerpt(text, share - 2 - '…'.len_utf8())),
            };
            paragraphs.iter().map(cut).collect::<Vec<_>>().join("\n\n").into()
        })
    }

    /// The tool that is offered under exactly this name.
    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.spellings().offered_as(name)
    }

    /// Also takes `server.tool` as the index or a script spells it, and the tool's own name.
    pub fn resolve(&self, name: &str) -> Result<&Arc<Entry>, Unresolved> {
        self.spellings().resolve(name)
    }

    pub(super) fn by_server(&self) -> impl Iterator<Item = &[Arc<Entry>]> {
        by_server(&self.tools)
    }

    fn spellings(&self) -> &Spellings {
        self.spellings.get_or_init(|| Spellings::new(&self.tools))
    }
}

pub(super) fn by_server(tools: &[Arc<Entry>]) -> impl Iterator<Item = &[Arc<Entry>]> {
    tools.chunk_by(|a, b| Arc::ptr_eq(&a.server, &b.server))
}

fn paragraph(entry: &Entry) -> Option<String> {
    let text = entry.about.instructions.as_ref()?.start(INSTRUCTION_CHARACTERS);
    let (name, text) = (&entry.server.name, entry.launch.secrets.mask(&text));
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    Some(format!("About the tools of the MCP server `{name}`, in its own words:\n{text}"))
}

/// The most that each may have of `total`, when those who want less leave the rest to the others.
pub(super) fn fair_share(mut wants: Vec<usize>, mut total: usize) -> usize {
    wants.sort_unstable();
    for (served, want) in wants.iter().enumerate() {
        let share = total / (wants.len() - served);
        if *want > share {
            return share;
        }
        total -= want;
    }
    usize::MAX
}
