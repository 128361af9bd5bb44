//! The part of the catalog that one client sees, under the names that it sees.

use std::{collections::HashSet, sync::Arc};

use crate::config::Config;
use crate::json::{Object, Raw};
use crate::mcp::http::headers;
use crate::toolbox::{Catalog, DEFERRED_BYTES, Entry, Kind, Selection, assign_names};

pub struct View {
    pub config: Arc<Config>,
    pub selection: Selection,
    /// It is one server, under its own names.
    pub is_single: bool,
    /// It gets an index and a search instead of the tools.
    pub is_deferred: bool,
}

impl View {
    pub(super) fn tools(&self, catalog: &Catalog) -> Vec<Object> {
        if self.is_deferred {
            return super::search::tools(self, catalog);
        }
        let shown = catalog.entries().filter(|entry| self.shows(entry));
        let described = shown.map(|entry| {
            let mut tool = entry.tool.raw.object().unwrap_or_default();
            let name = if self.is_single { &entry.tool.name } else { &entry.definition.name };
            tool.set("name", Raw::of(name));
            tool.set("inputSchema", strict_schema(&entry.tool.input_schema));
            // Tasks are not passed on.
            tool.take("execution");
            tool
        });
        described.collect()
    }

    /// Also one that is denied, so that the door can say so.
    pub(super) fn tool<'a>(&self, catalog: &'a Catalog, name: &str) -> Option<&'a Arc<Entry>> {
        let is_taken = |entry: &&Arc<Entry>| self.selection.takes(entry);
        match self.is_single {
            true => catalog.entries().filter(|entry| entry.tool.name == name).find(is_taken),
            false => catalog.get(name).filter(is_taken),
        }
    }

    /// Each with the name that the client knows it by, and as its server describes it.
    pub(super) fn prompts<'a>(
        &self,
        catalog: &'a Catalog,
    ) -> Vec<(String, &'a Arc<Entry>, Object)> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for entry in catalog.besides_tools(Kind::GetPrompt, &self.selection) {
            let prompts = entry.about.prompts.iter().filter_map(Raw::object);
            let named =
                prompts.filter_map(|prompt| Some((prompt.read::<String>("name")?, entry, prompt)));
            found
                .extend(named.filter(|(name, ..)| seen.insert((&entry.server.name, name.clone()))));
        }
        if !self.is_single {
            let pairs: Vec<_> =
                found.iter().map(|(name, entry, _)| (&*entry.server.name, &**name)).collect();
            let names = assign_names(&self.config.settings.tool_name_format, &pairs);
            found.iter_mut().zip(names).for_each(|((old, ..), name)| *old = name);
        }
        found
    }

    /// Resources and templates keep their URIs, because tool results link to them.
    pub(super) fn resources(&self, catalog: &Catalog) -> Vec<Raw> {
        let all = self.listers(catalog).flat_map(|entry| &entry.about.resources);
        let mut seen = HashSet::new();
        all.filter(|resource| seen.insert(member(resource, "uri"))).cloned().collect()
    }

    pub(super) fn templates(&self, catalog: &Catalog) -> Vec<Raw> {
        self.listers(catalog).flat_map(|entry| entry.about.templates.clone()).collect()
    }

    /// The first server that lists the URI or the template, or else the one whose own come
    /// closest to it. The only server with resources gets every URI.
    pub(super) fn holder_of<'a>(&self, catalog: &'a Catalog, uri: &str) -> Option<&'a Arc<Entry>> {
        let readable: Vec<_> = catalog.besides_tools(Kind::ReadResource, &self.selection).collect();
        if let [only] = readable[..] {
            return Some(only);
        }
        let closeness = |known: String| match known == uri {
            true => usize::MAX,
            false => known.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count(),
        };
        let scored = readable.into_iter().rev().filter_map(|entry| {
            let resources = entry.about.resources.iter().map(|raw| member(raw, "uri"));
            let templates = entry.about.templates.iter().map(|raw| member(raw, "uriTemplate"));
            Some((resources.chain(templates).map(closeness).max()?, entry))
        });
        let (best, entry) = scored.max_by_key(|(score, _)| *score)?;
        (best > uri.find(':')?).then_some(entry)
    }

    pub(super) fn instructions(&self, catalog: &Catalog) -> Option<Raw> {
        if self.is_single {
            let entry = catalog.entries().find(|entry| self.shows(entry))?;
            return entry.about.instructions.as_ref().map(|text| text.raw().clone());
        }
        let bytes = if self.is_deferred { DEFERRED_BYTES / 2 } else { usize::MAX };
        let all = catalog.shelf(&self.selection).instructions(bytes);
        (!all.is_empty()).then(|| Raw::of(&*all))
    }

    fn shows(&self, entry: &Entry) -> bool {
        self.selection.takes(entry) && !entry.is_denied_outright()
    }

    fn listers<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Arc<Entry>> {
        catalog.besides_tools(Kind::ListResources, &self.selection)
    }
}

fn member(raw: &Raw, key: &str) -> String {
    raw.object().and_then(|object| object.read(key)).unwrap_or_default()
}

/// SDKs refuse a whole list over one schema with no `type`, and drop a tool with bad header marks.
fn strict_schema(schema: &Raw) -> Raw {
    let schema = match headers::params(schema, &serde_json::Map::new()) {
        Some(_) => schema.clone(),
        None => headers::unmarked(schema),
    };
    let mut members = schema.object().unwrap_or_default();
    members.set("type", Raw::of("object"));
    members.into_raw()
}
