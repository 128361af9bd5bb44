//! Edits of `config.toml`.

use std::path::Path;

use serde::Serialize;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{changed_meanwhile, rewrite};
use crate::config::variables::literal;
use crate::config::{ConfigError, Decision, file::ConfigFile};

/// Gives every call of the tools that match `glob` this decision, replacing an earlier such rule.
pub fn set_rule(path: &Path, glob: &str, decision: Decision) -> Result<(), ConfigError> {
    edit(path, |document| {
        let rules = match section(document, "permissions") {
            Item::Table(table) => table.entry("rules").or_insert(ArrayOfTables::new().into()),
            inline => inline.as_table_like_mut()?.entry("rules").or_insert(Array::new().into()),
        };
        let is_earlier = |rule: &dyn TableLike| {
            rule.len() == 2 && rule.get("tool").and_then(Item::as_str) == Some(glob)
        };
        let count = rules
            .as_array()
            .map(Array::len)
            .or(rules.as_array_of_tables().map(ArrayOfTables::len))?;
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

pub fn add_include(path: &Path, file: &Path) -> Result<(), ConfigError> {
    set_listed(path, "include", &literal(file), true)
}

/// Puts `item` into the list under a top-level key, or takes it out.
pub fn set_listed(path: &Path, key: &str, item: &str, listed: bool) -> Result<(), ConfigError> {
    edit(path, |document| {
        let is_item = |value: &Value| value.as_str() == Some(item);
        match (document.get_mut(key).and_then(Item::as_array_mut), listed) {
            (Some(list), true) if !list.iter().any(is_item) => list.push(item),
            (Some(list), false) => list.retain(|value| !is_item(value)),
            (None, true) => drop(document.insert(key, Array::from_iter([item]).into())),
            _ => {}
        }
        Some(())
    })
}

pub fn put_servers(
    path: &Path,
    entries: &[(String, serde_json::Value)],
) -> Result<(), ConfigError> {
    edit(path, |document| {
        let servers = section(document, "mcp_servers").as_table_like_mut()?;
        for (name, entry) in entries {
            let entry = entry.serialize(toml_edit::ser::ValueSerializer::new()).ok()?;
            let mut table = Item::from(entry).into_table().ok()?;
            // The comment above the entry that this replaces stays with its name.
            if let Some(old) = servers.get(name).and_then(Item::as_table) {
                *table.decor_mut() = old.decor().clone();
            }
            servers.insert(name, table.into());
        }
        Some(())
    })
}

pub fn remove_server(path: &Path, name: &str) -> Result<(), ConfigError> {
    edit(path, |document| {
        let before = document.to_string();
        let removed = section(document, "mcp_servers").as_table_like_mut()?.remove(name)?;
        // Only the comment that touches the entry is about it. What stands further up stays.
        let above = removed
            .as_table()
            .and_then(|table| table.decor().prefix()?.as_str())
            .unwrap_or_default();
        if let Some((kept, _)) = above.rsplit_once("\n\n").filter(|(kept, _)| kept.contains('#')) {
            let mut after = document.to_string();
            after.insert_str(after.floor_char_boundary(before.find(above)?), &format!("{kept}\n"));
            *document = after.parse().ok()?;
        }
        Some(())
    })
}

pub fn set_enabled(path: &Path, name: &str, enabled: bool) -> Result<(), ConfigError> {
    edit(path, |document| {
        let entry = section(document, "mcp_servers")
            .as_table_like_mut()?
            .get_mut(name)?
            .as_table_like_mut()?;
        if entry.contains_key("disabled") {
            set(entry, "disabled", !enabled);
        }
        if entry.contains_key("enabled") || !enabled && !entry.contains_key("disabled") {
            set(entry, "enabled", enabled);
        }
        Some(())
    })
}

fn section<'a>(document: &'a mut DocumentMut, name: &str) -> &'a mut Item {
    let mut table = Table::new();
    table.set_implicit(true);
    document.entry(name).or_insert(table.into())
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

fn edit(
    path: &Path,
    change: impl FnOnce(&mut DocumentMut) -> Option<()>,
) -> Result<(), ConfigError> {
    rewrite(path, |old| {
        ConfigFile::parse(path, old)?;
        let mut document: DocumentMut =
            old.replace("\r\n", "\n").parse().map_err(|_| changed_meanwhile(path))?;
        change(&mut document).ok_or_else(|| changed_meanwhile(path))?;
        let new = document.to_string();
        ConfigFile::parse(path, &new).map(|_| new)
    })
}
