//! Reads the server files of other MCP clients, and our own JSON ones, which look the same.
//!
//! Invariant: what restricts a server in its file carries over, and what approves its calls
//! beforehand does not.

mod anchor;
mod entry;
mod locations;
mod restrictions;

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use serde_json::{Value, json};

pub use entry::Entry;
pub use locations::{project_files, user_files};

use super::document::{parse, repeated};
use super::paths::{folder_of, read_optional};
use super::{ConfigError, Paths};

/// Where each client keeps its servers. The last is opencode's, and may also hold mere settings.
pub(super) const ROOTS: [&[&str]; 8] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["amp.mcpServers"],
    &["context_servers"],
    &["mcp_servers"],
    &["mcp"],
];

/// An entry has one of these.
pub const SERVER_KEYS: [&str; 2] = ["command", "url"];

#[derive(Default)]
pub struct ServerFile {
    pub entries: IndexMap<String, Entry>,
    /// What was left out, and why.
    pub notes: Vec<String>,
    /// Whether it has a place for servers at all.
    pub has_section: bool,
}

/// Where a file stands, which is all that its relative paths and placeholders can go by.
pub struct Place<'a> {
    pub file: &'a Path,
    pub paths: &'a Paths,
    /// The project that is being imported, whose own section of Claude Code's file then counts.
    pub project: Option<&'a Path>,
}

impl ServerFile {
    /// `None` if the file is missing or blank, as it is for a moment while some editors save.
    pub fn read(place: &Place) -> Result<Option<Self>, ConfigError> {
        let Some(text) = read_optional(place.file)?.filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        let mut file = Self::from_document(&parse(place.file, &text)?, place);
        if let Some(root) = repeated(&text, ROOTS.iter().map(|root| root[0])) {
            file.notes
                .insert(0, format!("`{root}` is there twice, and only the last counts; join them"));
        }
        Ok(Some(file))
    }

    /// What a server's documentation shows: a whole file, a name with its entry, or an entry alone.
    pub fn from_snippet(name: &str, text: &str, place: &Place) -> Result<Self, ConfigError> {
        let snippet = parse(place.file, text.trim_start_matches('\u{feff}'))?;
        let document = match &snippet {
            whole if has_root(whole) => snippet,
            entry
                if ["command", "transport"]
                    .iter()
                    .chain(&entry::URL_KEYS)
                    .any(|key| entry.get(key).is_some()) =>
            {
                json!({"mcpServers": {name: entry}})
            }
            named => json!({"mcpServers": named}),
        };
        Ok(Self::from_document(&document, place))
    }

    fn from_document(document: &Value, place: &Place) -> Self {
        let mut file = Self::default();
        file.take_section(document, place, place.workspace());

        let projects = document["projects"].as_object().into_iter().flatten();
        for (folder, section) in projects.filter(|(_, section)| section.is_object()) {
            if place.project == Some(Path::new(folder)) {
                file.take_section(section, place, Some(folder.into()));
            } else if servers(section).next().is_some() {
                file.notes.push(format!("the servers of the project {folder} are left out; run `toolmux import` there to take them"));
            }
        }
        for list in ROOTS.iter().filter(|root| at(document, root).is_array()) {
            file.notes.push(format!(
                "`{}` is a list; toolmux reads an object with an entry under each server's name",
                list.join(".")
            ));
        }
        file.has_section = has_root(document) || !file.entries.is_empty() || !file.notes.is_empty();
        if !file.has_section {
            let roots: IndexSet<_> =
                ROOTS.iter().map(|root| format!("`{}`", root.join("."))).collect();
            file.notes.push(format!(
                "it holds no servers, because it has none of the keys {}",
                Vec::from_iter(roots).join(", ")
            ));
        }
        file
    }

    fn take_section(&mut self, section: &Value, place: &Place, workspace: Option<PathBuf>) {
        for (name, written) in servers(section) {
            let entry = Entry::translate(written, place, workspace.as_deref());
            if entry.is_toolmux() {
                self.notes.push(format!("`{name}` is left out, because it is toolmux itself"));
            } else {
                self.entries.insert(name.clone(), entry);
            }
        }
        self.entries.iter_mut().for_each(|(name, entry)| restrictions::apply(section, name, entry));
    }
}

impl Place<'_> {
    /// The project that the file belongs to, if it lies where clients keep a project's servers.
    fn workspace(&self) -> Option<PathBuf> {
        let is_project = |folder: &&Path| project_files(folder).any(|file| file == self.file);
        let outermost = self.file.ancestors().skip(1).take(2).filter(is_project).last();
        let is_the_users = |folder: &Path| {
            folder == self.paths.home || folder.starts_with(&self.paths.config_home)
        };
        outermost.filter(|folder| !is_the_users(folder)).map(Path::to_owned)
    }

    fn folder(&self) -> &Path {
        folder_of(self.file)
    }
}

fn has_root(document: &Value) -> bool {
    ROOTS.iter().any(|root| at(document, root).is_object())
}

fn at<'a>(document: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().fold(document, |value, key| &value[key])
}

fn servers(section: &Value) -> impl Iterator<Item = (&String, &Value)> {
    ROOTS.iter().flat_map(move |&root| {
        // To opencode, `mcp.servers` is a server of that name.
        let is_server = |value: &Value| {
            SERVER_KEYS.iter().any(|key| value.get(key).is_some_and(|value| !value.is_object()))
        };
        let entries = Some(at(section, root)).filter(|value| root.len() == 1 || !is_server(value));
        let entries = entries.and_then(Value::as_object).into_iter().flatten();
        entries.filter(move |(_, entry)| root != ["mcp"] || is_server(entry))
    })
}
