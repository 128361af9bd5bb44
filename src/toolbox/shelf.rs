//! The part of a catalog that one selection sees.
//!
//! Invariant: it holds nothing that the selection or a rule hides, and whatever takes a look at
//! every tool is done once for a shelf, never for a request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;

use super::{Catalog, Entry, Selection, deferred, resources};
use crate::config::ToolSearch;
use crate::script;
use crate::sync::lock;
use crate::transcript::{ToolDefinition, ToolList};
use crate::wording::{excerpt, near};

/// OpenAI refuses more.
pub const MOST_TOOLS: usize = 128;
const MOST_TOKENS: usize = 10_000;
/// Of each server's instructions, so that one cannot fill the context.
const INSTRUCTION_CHARACTERS: usize = 4000;
/// Less of a server's instructions than this would only mislead.
const SHORTEST_INSTRUCTIONS: usize = 200;
/// Comparing spellings with more names than this would hold up other requests.
const MOST_COMPARED: usize = 600;

pub struct Shelf {
    /// Where its tools are in the catalog.
    pub(super) positions: Vec<usize>,
    tools: Vec<Arc<Entry>>,
    resource_servers: Vec<String>,
    resource_tools: Vec<Arc<ToolDefinition>>,
    whole: Arc<ToolList>,
    tokens: usize,
    tool_search: ToolSearch,
    /// Every spelling of a name, and the tools that have the best claim to it.
    names: OnceLock<HashMap<String, (Claim, Vec<usize>)>>,
    deferred: Recent<usize, Arc<ToolList>>,
    instructions: Recent<usize, Arc<str>>,
    script_tools: Recent<usize, Arc<ToolDefinition>>,
}

/// Strongest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Claim {
    Offered,
    WithServer,
    Bare,
    Respelled,
}

/// Why a name stands for no one tool. Models read these.
#[derive(Debug, thiserror::Error)]
pub enum Unresolved {
    #[error("There is no tool named `{name}`.{}", suggest(near))]
    Unknown { name: String, near: Vec<String> },
    #[error("Several tools are named `{name}`. Choose one of: {}.", choices.join(", "))]
    Ambiguous { name: String, choices: Vec<String> },
}

fn suggest(near: &[String]) -> String {
    if near.is_empty() { String::new() } else { format!(" Did you mean: {}?", near.join(", ")) }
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
            names: OnceLock::new(),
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
        let (claim, claimants) = self.names().get(name)?;
        (*claim == Claim::Offered).then(|| &self.tools[claimants[0]])
    }

    /// Also takes `server.tool` as the index or a script spells it, and the tool's own name.
    pub fn resolve(&self, name: &str) -> Result<&Arc<Entry>, Unresolved> {
        let claimants = |name| self.names().get(name).map_or(&[][..], |(_, found)| found);
        let offered = |places: &[usize]| {
            places.iter().take(10).map(|&at| self.tools[at].definition.name.clone()).collect()
        };
        let shown = || excerpt(name, 200).to_owned();
        match claimants(name) {
            [only] => Ok(&self.tools[*only]),
            [] => {
                let bare = name.rsplit(['.', '/']).next().and_then(|end| end.rsplit("__").next());
                let near = match claimants(bare.unwrap_or(name)) {
                    [] if self.tools.len() <= MOST_COMPARED => {
                        let names = self.tools.iter().map(|entry| entry.definition.name.as_str());
                        near(name, names).into_iter().map(String::from).collect()
                    }
                    namesakes => offered(namesakes),
                };
                Err(Unresolved::Unknown { name: shown(), near })
            }
            several => Err(Unresolved::Ambiguous { name: shown(), choices: offered(several) }),
        }
    }

    pub(super) fn by_server(&self) -> impl Iterator<Item = &[Arc<Entry>]> {
        by_server(&self.tools)
    }

    fn names(&self) -> &HashMap<String, (Claim, Vec<usize>)> {
        self.names.get_or_init(|| {
            let mut names = HashMap::new();
            for (at, entry) in self.tools.iter().enumerate() {
                for (claim, name) in spellings(entry) {
                    let (best, claimants) = names.entry(name).or_insert((claim, Vec::new()));
                    if claim < *best {
                        (*best, *claimants) = (claim, vec![at]);
                    } else if claim == *best && claimants.last() != Some(&at) {
                        claimants.push(at);
                    }
                }
            }
            names
        })
    }
}

fn spellings(entry: &Entry) -> [(Claim, String); 8] {
    let (server, tool, offered) = (&entry.server.name, &entry.tool.name, &entry.definition.name);
    let (plain_server, plain_tool) = (script::identifier(server), script::identifier(tool));
    [
        (Claim::Offered, offered.clone()),
        (Claim::WithServer, format!("{server}.{tool}")),
        (Claim::Bare, tool.clone()),
        (Claim::Respelled, format!("{server}.{offered}")),
        (Claim::Respelled, format!("{server}__{tool}")),
        (Claim::Respelled, format!("{server}.{plain_tool}")),
        (Claim::Respelled, format!("{plain_server}.{tool}")),
        (Claim::Respelled, format!("{plain_server}.{plain_tool}")),
    ]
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

/// The values for the last few keys.
pub(super) struct Recent<K, V>(Mutex<IndexMap<K, V>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + std::hash::Hash, V: Clone> Recent<K, V> {
    const MOST: usize = 32;

    pub fn get_or_make(&self, key: &K, make: impl FnOnce() -> V) -> V {
        let mut held = lock(&self.0);
        if let Some(value) = held.get(key) {
            return value.clone();
        }
        if held.len() == Self::MOST {
            held.shift_remove_index(0);
        }
        held.entry(key.clone()).or_insert(make()).clone()
    }
}
