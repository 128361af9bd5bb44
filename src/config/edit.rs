//! Changes `config.toml` for the user.
//!
//! Invariant: comments and layout survive, a file that does not load is never touched, and a
//! reader sees the old file or the new one, never a part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::paths::{folder_of, read_optional};
use super::{ConfigError, Decision, file::ConfigFile};

/// Gives every call of the tools that match `glob` this decision, replacing an earlier such rule.
pub fn set_rule(path: &Path, glob: &str, decision: Decision) -> Result<(), ConfigError> {
    edit_toml(path, |document| {
        let permissions = document.entry("permissions").or_insert_with(implicit_table);
        let rules = match permissions {
            Item::Table(table) => table.entry("rules").or_insert(ArrayOfTables::new().into()),
            inline => {
                inline.as_table_like_mut()?.entry("rules").or_insert(toml_edit::Array::new().into())
            }
        };
        let is_earlier = |rule: &dyn TableLike| {
            rule.len() == 2 && rule.get("tool").and_then(Item::as_str) == Some(glob)
        };
        let count = rules
            .as_array()
            .map(|list| list.len())
            .or(rules.as_array_of_tables().map(|list| list.len()))?;
        let earlier = (0..count).find(|&at| rules[at].as_table_like().is_some_and(is_earlier));
        let rule = InlineTable::from_iter([("tool", glob), ("decision", &decision.to_string())]);
        match (earlier, rules) {
            (Some(at), rules) => {
                set(rules[at].as_table_like_mut()?, "decision", decision.to_string())
            }
            (None, Item::ArrayOfTables(rules)) => rules.push(rule.into_table()),
            (None, rules) => rules.as_array_mut()?.push(rule),
        }
        Some(())
    })
}

pub fn set_enabled(path: &Path, server: &str, enabled: bool) -> Result<(), ConfigError> {
    edit_toml(path, |document| {
        let entry = document
            .get_mut("mcp_servers")?
            .as_table_like_mut()?
            .get_mut(server)?
            .as_table_like_mut()?;
        if entry.contains_key("disabled") {
            set(entry, "disabled", !enabled);
        }
        if entry.contains_key("enabled") || !entry.contains_key("disabled") {
            set(entry, "enabled", enabled);
        }
        Some(())
    })
}

fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    table.into()
}

/// Keeps the comment that follows the old value.
fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

fn edit_toml(
    path: &Path,
    change: impl FnOnce(&mut DocumentMut) -> Option<()>,
) -> Result<(), ConfigError> {
    rewrite(path, |old| {
        ConfigFile::parse(path, old)?;
        let mut document: DocumentMut = old.parse().map_err(|error: toml_edit::TomlError| {
            ConfigError::at(path, old, 0, error.message())
        })?;
        change(&mut document).ok_or_else(|| {
            ConfigError::Setting(format!(
                "{} no longer holds what was to be changed",
                path.display()
            ))
        })?;
        let new = document.to_string();
        let new = if old.contains("\r\n") {
            new.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            new
        };
        ConfigFile::parse(path, &new).map(|_| new)
    })
}

fn rewrite(
    path: &Path,
    change: impl FnOnce(&str) -> Result<String, ConfigError>,
) -> Result<(), ConfigError> {
    // Through a link, so that a file kept in a dotfiles repository stays there.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = folder_of(path);
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock = lock
        .and_then(|lock| lock.lock().map(|()| lock))
        .map_err(ConfigError::io("lock", folder))?;
    let new = change(&read_optional(path)?.unwrap_or_default())?;
    let replace = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(new.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        lock.sync_all()
    };
    replace().map_err(ConfigError::io("write", path))
}
