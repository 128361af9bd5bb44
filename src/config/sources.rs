//! Gathers the servers from all the files that can name them.
//!
//! Weakest first: `include`, the user's JSON file, `config.toml`, the project's JSON file. A
//! stronger entry replaces a weaker one whole, but one that is not trusted replaces nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::foreign::{Entry, Place, ServerFile};
use super::server::{Context, is_enabled};
use super::{ConfigError, Launch, Paths, Secrets, ServerEntry, Trust};
use crate::wording::with_causes;

/// In each scope's folder, the first of these that exists counts.
pub const SCOPE_FILES: [&str; 4] =
    ["mcp.json", ".mcp.json", ".toolmux/mcp.json", ".toolmux/.mcp.json"];

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Another program's file, which we never change.
    Included,
    User,
    Settings,
    Local,
}

/// What became of a file that we looked for.
#[derive(Clone, Debug, PartialEq)]
pub enum FileState {
    Read,
    /// Missing or blank.
    Absent,
    Broken(String),
}

#[derive(Debug, Default)]
pub struct Sources {
    /// Every file that matters or would if it existed.
    pub files: IndexMap<PathBuf, FileState>,
    /// Those of them that are the project's.
    pub local: Vec<PathBuf>,
    /// The files with entries that wait for `toolmux trust`.
    pub untrusted: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub struct Gatherer<'a> {
    pub paths: &'a Paths,
    pub context: &'a Context<'a>,
    pub trust: Trust,
    pub sources: Sources,
    pub servers: IndexMap<String, ServerEntry>,
}

pub fn scope_file(folder: &Path) -> Option<PathBuf> {
    SCOPE_FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

impl Gatherer<'_> {
    pub fn include(&mut self, written: &str) -> Result<(), ConfigError> {
        let path = self.context.variables.expand(written, &mut Secrets::default());
        let path = self
            .paths
            .config_dir()
            .join(path.map_err(|error| ConfigError::Setting(format!("`include`: {error}")))?);
        self.read(Source { path: path.clone(), scope: Scope::Included });
        if self.sources.files[&path] == FileState::Absent {
            self.sources
                .warnings
                .push(format!("the included file {} is missing or empty", path.display()));
        }
        Ok(())
    }

    pub fn scope(&mut self, folder: &Path, scope: Scope) {
        for name in SCOPE_FILES {
            self.sources.files.entry(folder.join(name)).or_insert(FileState::Absent);
            self.sources.local.extend((scope == Scope::Local).then(|| folder.join(name)));
        }
        if let Some(path) = scope_file(folder) {
            self.read(Source { path, scope });
        }
    }

    pub fn settings(&mut self, entries: IndexMap<String, Value>) {
        let source = Source { path: self.paths.config.clone(), scope: Scope::Settings };
        for (name, entry) in entries {
            self.add(name, &source, &entry, None, Vec::new());
        }
    }

    fn read(&mut self, source: Source) {
        let path = &source.path;
        let (state, file) =
            match ServerFile::read(&Place { file: path, paths: self.paths, project: None }) {
                Ok(Some(file)) => (FileState::Read, file),
                Ok(None) => (FileState::Absent, ServerFile::default()),
                Err(error) => (FileState::Broken(with_causes(&error)), ServerFile::default()),
            };
        self.sources.files.insert(path.clone(), state);
        self.sources
            .warnings
            .extend(file.notes.iter().map(|note| format!("{}: {note}", path.display())));

        if source.scope == Scope::Included
            && file.has_section
            && file.entries.is_empty()
            && file.notes.is_empty()
        {
            self.sources.warnings.push(format!("{}: its list of servers is empty", path.display()));
        }

        // A file that the user has included themselves needs no second yes.
        let is_included = self
            .servers
            .values()
            .any(|entry| entry.source.path == *path && entry.source.scope == Scope::Included);
        let needs_trust = self.trust.has_file(path) || source.scope == Scope::Local && !is_included;
        let mut waiting = Vec::new();
        for (name, entry) in file.entries {
            let is_trusted = !needs_trust || self.trust.holds(path, &name, &entry);
            let (value, Entry { mut notes, mut fault, approved, .. }) = (entry.value(), entry);
            if !approved.is_empty() {
                notes.push("its file approves calls beforehand, which does not carry over; `toolmux allow` does that".into());
            }
            if !is_trusted {
                waiting.push(format!("`{name}`"));
                fault = Some(format!(
                    "it comes from a project's file, and waits for `toolmux trust {}`",
                    path.display()
                ));
            }
            if is_trusted || !self.servers.contains_key(&name) {
                self.add(name, &source, &value, fault, notes);
            }
        }
        if !waiting.is_empty() && !self.sources.untrusted.contains(path) {
            self.sources.untrusted.push(path.clone());
            let (path, names) = (path.display(), waiting.join(", "));
            self.sources.warnings.push(format!(
                "not yet trusted in {path}: {names}; see what would run with `toolmux trust`"
            ));
        }
    }

    fn add(
        &mut self,
        name: String,
        source: &Source,
        entry: &Value,
        fault: Option<String>,
        notes: Vec<String>,
    ) {
        let launch = fault
            .map_or_else(|| Launch::read(entry, &source.path, self.context).map(Arc::new), Err);
        self.servers.insert(
            name,
            ServerEntry { source: source.clone(), enabled: is_enabled(entry), launch, notes },
        );
    }
}

impl Sources {
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.files.values().filter_map(|state| {
            if let FileState::Broken(fault) = state { Some(fault) } else { None }
        })
    }

    /// Refuses to follow `old` if that would lose the servers of a file that has been broken or,
    /// unless `files_may_go`, has gone. A file that was broken already holds nothing up.
    pub fn check_against(&self, old: &Self, files_may_go: bool) -> Result<(), ConfigError> {
        for (path, state) in &self.files {
            let fault = match (old.files.get(path), state) {
                (Some(FileState::Broken(_)), FileState::Broken(_)) => continue,
                (_, FileState::Broken(fault)) => fault.clone(),
                (Some(FileState::Read), FileState::Absent) if !files_may_go => {
                    format!(
                        "{} is missing or empty; if that is meant, run `toolmux reload`",
                        path.display()
                    )
                }
                _ => continue,
            };
            return Err(ConfigError::Setting(fault));
        }
        Ok(())
    }
}
