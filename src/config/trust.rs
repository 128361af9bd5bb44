//! Remembers which entries of a project's file the user has agreed to run.
//!
//! Invariant: trust is in an entry's content, so a changed entry is a stranger again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::paths::read_optional;
use super::{ConfigError, Paths, edit::rewrite, foreign::Entry};

/// By file and server, the hash of the entry.
#[derive(Default)]
pub struct Trust(BTreeMap<String, BTreeMap<String, String>>);

impl Trust {
    pub fn path(paths: &Paths) -> PathBuf {
        paths.state.join("trusted.json")
    }

    /// A record that cannot be read trusts nothing.
    pub fn load(paths: &Paths) -> Result<Self, ConfigError> {
        Ok(Self::parse(&read_optional(&Self::path(paths))?.unwrap_or_default()))
    }

    /// Whether the file is a project's, even if it is now reached through `include`.
    pub fn has_file(&self, file: &Path) -> bool {
        self.0.contains_key(&key(file))
    }

    pub fn holds(&self, file: &Path, server: &str, entry: &Entry) -> bool {
        self.0.get(&key(file)).and_then(|servers| servers.get(server)) == Some(&hash(entry))
    }

    pub fn grant<'a>(
        paths: &Paths,
        file: &Path,
        entries: impl IntoIterator<Item = (&'a String, &'a Entry)>,
    ) -> Result<(), ConfigError> {
        paths.create_state_dir()?;
        rewrite(&Self::path(paths), |text| {
            let mut trust = Self::parse(text);
            trust
                .0
                .entry(key(file))
                .or_default()
                .extend(entries.into_iter().map(|(name, entry)| (name.clone(), hash(entry))));
            Ok(crate::json::Raw::of(&trust.0).as_str().to_owned())
        })
    }

    fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }
}

/// Links in the folder are followed, but not the file's own: another project could link to it.
fn key(file: &Path) -> String {
    let folder = super::paths::folder_of(file);
    folder
        .canonicalize()
        .as_deref()
        .unwrap_or(folder)
        .join(file.file_name().unwrap_or_default())
        .display()
        .to_string()
}

fn hash(entry: &Entry) -> String {
    let mut value = entry.value();
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}
