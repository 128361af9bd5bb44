//! An immutable view of all tools, with their names and rules worked out.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::deferred::offered_bytes;
use super::protected::Protected;
use super::rules::ToolRules;
use super::shelf::Recent;
use super::{Kind, Shelf, names, schema};
use crate::config::{Config, Decision, Launch, NameFormat, Pattern, Rule};
use crate::json::Writer;
use crate::mcp::{About, Tool};
use crate::search::{Corpus, Document};
use crate::supervisor::{Server, Supervisor};
use crate::transcript::ToolDefinition;

pub struct Catalog {
    pub(super) generation: u64,
    pub(super) config: Arc<Config>,
    pub(super) protected: Arc<Protected>,
    /// By server in the order of the file, then by name: a stable order keeps prompt caches warm.
    entries: IndexMap<String, Arc<Entry>>,
    /// Each server's resources and prompts, as the door sees them.
    others: Vec<Arc<Entry>>,
    shelves: Recent<Selection, Arc<Shelf>>,
    corpus: OnceLock<Arc<Corpus>>,
    /// Most changes of a server's state leave the tools as they were, and their index with them.
    earlier_corpus: Option<Arc<Corpus>>,
    /// Enabled servers whose tools are not known.
    unlisted: Vec<Arc<Server>>,
}

pub struct Entry {
    pub server: Arc<Server>,
    pub kind: Kind,
    pub tool: Tool,
    pub about: Arc<About>,
    pub definition: Arc<ToolDefinition>,
    /// The name to write in a rule, whatever `tool_name_format` says.
    pub rule_name: String,
    pub(super) rules: ToolRules,
    pub(super) launch: Arc<Launch>,
}

/// The tools that a request wants. `None` is no restriction.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub servers: Option<Vec<String>>,
    pub tools: Option<Vec<Pattern>>,
}

impl Eq for Selection {}

impl Hash for Selection {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.servers.hash(state);
        self.tools.iter().flatten().for_each(|pattern| pattern.as_str().hash(state));
    }
}

impl Selection {
    pub const ALL: Self = Self { servers: None, tools: None };
    pub const NONE: Self = Self { servers: Some(Vec::new()), tools: None };

    pub fn includes(&self, server: &Server) -> bool {
        self.names(&server.name)
    }

    pub fn names(&self, server: &String) -> bool {
        self.servers.as_ref().is_none_or(|names| names.contains(server))
    }

    pub fn takes(&self, entry: &Entry) -> bool {
        let matches = |pattern: &Pattern| pattern.matches(&entry.rule_name);
        self.includes(&entry.server)
            && self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}

impl Catalog {
    pub(super) fn build(
        config: Arc<Config>,
        supervisor: &Supervisor,
        earlier: Option<&Self>,
    ) -> Self {
        let generation = supervisor.generation();
        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        for server in supervisor.servers().values() {
            let status = server.status();
            match &status.entry.launch {
                Ok(launch) if status.tools.is_some() => {
                    let mut tools: Vec<_> = status.taken_tools().cloned().collect();
                    tools.sort_by(|a, b| a.name.cmp(&b.name));
                    let others = Kind::BESIDES_TOOLS
                        .into_iter()
                        .filter(|kind| status.about.can(kind.capability()));
                    let all = tools
                        .into_iter()
                        .map(|tool| (Kind::Tool, tool))
                        .chain(others.map(|kind| (kind, kind.as_tool())));
                    listed.extend(all.map(|(kind, tool)| {
                        (server.clone(), (kind, launch.clone(), status.about.clone()), tool)
                    }));
                }
                _ if status.entry.enabled => unlisted.push(server.clone()),
                _ => {}
            }
        }
        let pairs: Vec<_> = listed
            .iter()
            .map(|(server, _, tool)| (server.name.as_str(), tool.name.as_str()))
            .collect();
        let names = names::assign(&config.settings.tool_name_format, &pairs);
        let rule_names = names::assign(&NameFormat::default(), &pairs);

        let entries = listed.into_iter().zip(names).zip(rule_names).map(
            |(((server, (kind, launch, about), tool), name), rule_name)| {
                let rules = config
                    .rules
                    .iter()
                    .filter(|rule| applies(rule, &config, &server.name, &tool, &rule_name));
                // A list of names is no more than the list of tools, which nobody is asked about.
                let is_free =
                    kind == Kind::ListResources && config.default_decision() == Decision::Ask;
                let rules = ToolRules::new(
                    rules.cloned().collect(),
                    if is_free { Decision::Allow } else { config.default_decision() },
                );
                let (description, parameters) =
                    (tool.description.clone(), schema::offered(&tool.input_schema));
                let definition =
                    Arc::new(ToolDefinition { name: name.clone(), description, parameters });
                (
                    name,
                    Arc::new(Entry {
                        server,
                        kind,
                        tool,
                        about,
                        definition,
                        rule_name,
                        rules,
                        launch,
                    }),
                )
            },
        );
        let (entries, others): (IndexMap<_, _>, IndexMap<_, _>) =
            entries.partition(|(_, entry)| entry.kind == Kind::Tool);
        Self {
            generation,
            protected: Arc::new(Protected::new(&config)),
            config,
            entries,
            others: others.into_values().collect(),
            shelves: Recent::default(),
            corpus: OnceLock::new(),
            earlier_corpus: earlier
                .and_then(|old| old.corpus.get().or(old.earlier_corpus.as_ref()).cloned()),
            unlisted,
        }
    }

    /// The tools that this selection may be offered.
    pub fn shelf(&self, selection: &Selection) -> Arc<Shelf> {
        self.shelves.get_or_make(selection, || Arc::new(Shelf::new(self, selection)))
    }

    /// Has a document for each entry, in their order.
    pub(super) fn corpus(&self) -> &Arc<Corpus> {
        self.corpus.get_or_init(|| {
            let documents = self.entries().map(|entry| Document {
                server: entry.server.name.clone(),
                tool: entry.tool.clone(),
                secrets: entry.launch.secrets.clone(),
            });
            let documents: Vec<_> = documents.collect();
            let same = self.earlier_corpus.clone().filter(|old| old.documents() == documents);
            same.unwrap_or_else(|| Corpus::new(documents))
        })
    }

    pub(super) fn at(&self, position: usize) -> &Arc<Entry> {
        &self.entries[position]
    }

    /// The chosen servers' entries of this kind, less those that are denied outright.
    pub fn besides_tools<'a>(
        &'a self,
        kind: Kind,
        selection: &Selection,
    ) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.others.iter().filter(move |entry| {
            entry.kind == kind && selection.takes(entry) && !entry.is_denied_outright()
        })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.entries.get(name)
    }

    /// The tool that an entry of an older catalog stands for, whatever it is called now.
    pub(super) fn find(&self, old: &Entry) -> Option<&Arc<Entry>> {
        let is_same = |entry: &&Arc<Entry>| {
            entry.server.name == old.server.name
                && entry.tool.name == old.tool.name
                && entry.kind == old.kind
        };
        self.get(&old.definition.name)
            .filter(is_same)
            .or_else(|| self.entries().chain(&self.others).find(is_same))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values()
    }

    pub fn unlisted(&self, selection: &Selection) -> impl Iterator<Item = &Arc<Server>> {
        self.unlisted.iter().filter(|server| selection.includes(server))
    }

    /// The `tool` of each rule that matches nothing, which is usually a typing mistake.
    pub fn unmatched_rules(&self) -> Vec<String> {
        let matches = |rule: &Rule| {
            self.entries().chain(&self.others).any(|entry| {
                applies(rule, &self.config, &entry.server.name, &entry.tool, &entry.rule_name)
            })
        };
        // It may be meant for a server whose tools are not known.
        let may_match_later = |rule: &Rule| {
            let fixed_start =
                rule.tool.as_str().split(['*', '?', '[', '{']).next().unwrap_or_default();
            let is_listed = |name: &String| self.entries().any(|entry| entry.server.name == *name);
            let mut prefixes = self
                .config
                .servers
                .keys()
                .filter(|name| !is_listed(name))
                .map(|name| format!("mcp__{name}__"));
            prefixes.any(|prefix| {
                fixed_start.starts_with(&names::legal(&prefix)) || prefix.starts_with(fixed_start)
            })
        };
        self.config
            .rules
            .iter()
            .filter(|rule| !matches(rule) && !may_match_later(rule))
            .map(|rule| rule.tool.as_str().to_owned())
            .collect()
    }
}

impl Entry {
    /// All that a person who approves the tool goes by, in a form that can be stored.
    pub fn described(&self) -> String {
        let written = Writer::build(|out| self.tool.write(out)).into_raw();
        // Some servers order a schema's keys anew at every start.
        let mut value: serde_json::Value =
            written.parse().unwrap_or_else(|_| written.as_str().into());
        value.sort_all_objects();
        self.launch.secrets.mask(&value.to_string())
    }

    /// Roughly what offering it costs in every round.
    pub fn tokens(&self) -> usize {
        offered_bytes(&self.definition) / 4
    }

    pub fn is_denied_outright(&self) -> bool {
        !self.rules.can_allow()
    }

    /// Whether it may run at the same time as other calls of the same round on its server.
    pub fn can_overlap(&self) -> bool {
        self.tool.read_only || self.launch.parallel
    }
}

fn applies(rule: &Rule, config: &Config, server: &str, tool: &Tool, rule_name: &str) -> bool {
    // `mcp__a__*` was written for the server `a`, and must not also let in a server `a__b`.
    let is_written_for = |name: &str| rule.tool.as_str().starts_with(&format!("mcp__{name}__"));
    let is_for_another = || {
        let named =
            config.servers.keys().filter(|name| is_written_for(name)).max_by_key(|name| name.len());
        named.is_some_and(|name| name != server)
    };
    rule.read_only.is_none_or(|wanted| wanted == tool.read_only)
        && (rule.tool.matches(rule_name)
            || rule.tool.matches(&NameFormat::default().apply(server, &tool.name)))
        && (rule.decision != Decision::Allow
            || rule.tool.as_str() == rule_name
            || !is_for_another())
}
