//! Keeps calls away from toolmux's own files, through which a model could approve itself.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Entry;
use super::paths::{self, LONGEST_PATH};
use crate::config::{Config, FileState};

pub struct Protected {
    /// Files, and folders with all that is in them.
    paths: Vec<PathBuf>,
    /// The folders between home and ours. Moving one would carry our files out of sight.
    holders: Vec<PathBuf>,
    home: PathBuf,
}

impl Protected {
    pub fn new(config: &Config) -> Self {
        let own = &config.paths;
        let mut paths = vec![own.state.clone(), own.socket.clone()];
        // A project's file that does not exist yet would need the user's trust anyway.
        let counts = |path: &Path, state| {
            state != &FileState::Absent || !config.sources.local.contains(&path.to_owned())
        };
        paths.extend(
            config
                .sources
                .files
                .iter()
                .filter(|(path, state)| counts(path, *state))
                .map(|(path, _)| path.clone()),
        );
        // A folder that the user chose for the file may well hold their work too.
        paths.extend((!own.config_is_named).then(|| own.config_dir().to_owned()));
        paths.retain(|path| *path != own.env_file() || !path.is_dir());
        let above = [own.state.as_path()]
            .into_iter()
            .chain((!own.config_is_named).then(|| own.config_dir()))
            .flat_map(Path::ancestors);
        let holders = above
            .filter(|folder| folder.starts_with(&own.home) && *folder != own.home)
            .map(Path::to_owned)
            .collect();
        Self { paths, holders, home: own.home.clone() }
    }

    /// The arguments' strings that could be such a path. It does no I/O, and usually finds none.
    pub fn suspects<'a>(&self, arguments: &'a Map<String, Value>) -> Vec<&'a str> {
        let mut strings = Vec::new();
        arguments.values().for_each(|value| collect_strings(value, &mut strings));
        strings.retain(|text| {
            let is_our_name = || {
                self.paths
                    .iter()
                    .chain(&self.holders)
                    .any(|path| path.file_name().is_some_and(|name| name == *text))
            };
            !text.contains('\n') && (text.contains('/') || is_our_name())
        });
        strings
    }

    /// The first of the arguments' strings that leads to one of our files.
    pub fn named_in(&self, arguments: &Map<String, Value>, entry: &Entry) -> Option<String> {
        let launch = &entry.launch;
        let suspects = self.suspects(arguments);
        let ours: Vec<_> = self.paths.iter().filter_map(|path| paths::resolve(path)).collect();
        let holders = self.holders.iter().filter(|_| !entry.tool.read_only);
        let holders: Vec<_> = holders.filter_map(|path| paths::resolve(path)).collect();
        // A relative path starts from the server's folder, or from one that it was told to serve.
        let cwd = launch.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let served = launch.args.iter().map(|arg| cwd.join(arg)).filter(|folder| folder.is_dir());
        let bases: Vec<_> = served.chain([cwd.clone()]).collect();
        let is_ours = |path: &Path| {
            let path =
                if path.as_os_str().len() > LONGEST_PATH { &paths::tidy(path) } else { path };
            let mut destinations = paths::destinations(path).into_iter().flatten();
            destinations.any(|place| {
                holders.contains(&place) || ours.iter().any(|own| place.starts_with(own))
            })
        };
        let leads_to_ours = |text: &&str| match paths::absolute(text, &self.home) {
            Some(path) => is_ours(&path),
            None => bases.iter().any(|base| is_ours(&base.join(text))),
        };
        suspects.into_iter().find(leads_to_ours).map(str::to_owned)
    }
}

pub fn collect_strings<'a>(value: &'a Value, strings: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => strings.push(text.trim()),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, strings)),
        Value::Object(members) => {
            members.values().for_each(|member| collect_strings(member, strings))
        }
        _ => {}
    }
}
