//! An immutable view of all tools, with their names and rules worked out.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::entry::Unnamed;
use super::protected::Protected;
use super::recent::Recent;
use super::{Entry, Kind, Selection, Shelf, names};
use crate::config::{Config, NameFormat};
use crate::search::{Corpus, Document};
use crate::supervisor::{Server, Supervisor};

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
    pub(super) unmatched_rules: OnceLock<Vec<String>>,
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
            match Unnamed::all_of(server, &status) {
                Some(tools) => listed.extend(tools),
                None if status.entry.enabled => unlisted.push(server.clone()),
                None => {}
            }
        }
        let (tools, others): (Vec<_>, _) =
            name_all(listed, &config).map(Arc::new).partition(|entry| entry.kind == Kind::Tool);
        Self {
            generation,
            protected: Arc::new(Protected::new(&config)),
            config,
            entries: tools
                .into_iter()
                .map(|entry| (entry.definition.name.clone(), entry))
                .collect(),
            others,
            shelves: Recent::default(),
            corpus: OnceLock::new(),
            unmatched_rules: OnceLock::new(),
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
            .or_else(|| self.entries_of_every_kind().find(is_same))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.values()
    }

    pub(super) fn entries_of_every_kind(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries().chain(&self.others)
    }

    pub fn unlisted(&self, selection: &Selection) -> impl Iterator<Item = &Arc<Server>> {
        self.unlisted.iter().filter(|server| selection.includes(server))
    }
}

fn name_all(listed: Vec<Unnamed>, config: &Config) -> impl Iterator<Item = Entry> {
    let pairs: Vec<_> =
        listed.iter().map(|unnamed| (&*unnamed.server.name, &*unnamed.tool.name)).collect();
    let offered = names::assign(&config.settings.tool_name_format, &pairs);
    let in_rules = names::assign(&NameFormat::default(), &pairs);
    let names = offered.into_iter().zip(in_rules);
    listed
        .into_iter()
        .zip(names)
        .map(|(unnamed, (name, rule_name))| unnamed.named(name, rule_name, config))
}
