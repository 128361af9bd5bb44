//! Edits of our own JSON server files.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{changed_meanwhile, rewrite};
use crate::config::ConfigError;
use crate::config::document::{self, JSON_WITH_COMMENTS, members_named};
use crate::config::foreign::{ROOTS, SERVER_KEYS};

pub fn put_servers(path: &Path, entries: &[(String, Value)]) -> Result<(), ConfigError> {
    edit(path, |document| {
        for (name, entry) in entries {
            match find(document, name) {
                Some(old) => old.set_value(input(entry)),
                None => {
                    let root = ROOTS
                        .iter()
                        .find_map(|keys| root(document, keys))
                        .or_else(|| new_root(document))?;
                    root.append(name, input(entry));
                }
            }
        }
        Some(())
    })
}

pub fn remove_server(path: &Path, name: &str) -> Result<(), ConfigError> {
    edit(path, |document| {
        let removed = std::iter::from_fn(|| find(document, name).map(CstObjectProp::remove));
        (removed.count() > 0).then_some(())
    })
}

pub fn set_enabled(path: &Path, name: &str, enabled: bool) -> Result<(), ConfigError> {
    edit(path, |document| {
        let entry = find(document, name)?.object_value()?;
        let flags = [("enabled", enabled), ("isActive", enabled), ("disabled", !enabled)]
            .map(|(key, value)| (member(&entry, key), value));
        if flags.iter().all(|(flag, _)| flag.is_none()) && !enabled {
            entry.append("disabled", true.into());
        }
        for (flag, value) in flags {
            flag.inspect(|flag| flag.set_value(value.into()));
        }
        Some(())
    })
}

/// Of a key that is given twice, the last is the one that is read.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    members_named(object, key).next_back()
}

fn new_root(document: &CstObject) -> Option<CstObject> {
    let key = ROOTS[0][0];
    member(document, key).is_none().then(|| document.object_value_or_create(key))?
}

fn root(document: &CstObject, keys: &[&str]) -> Option<CstObject> {
    let open = |object, key: &&str| member(&object, key)?.object_value();
    let root = keys.iter().try_fold(document.clone(), open)?;
    (keys.len() == 1 || !is_server(&root)).then_some(root)
}

/// Rather than a list of servers, of which one may be named `command`.
fn is_server(object: &CstObject) -> bool {
    let has_value = |key| member(object, key).is_some_and(|value| value.object_value().is_none());
    SERVER_KEYS.into_iter().any(has_value)
}

/// Of a name that stands under several roots, the last is the one that is read.
fn find(document: &CstObject, name: &str) -> Option<CstObjectProp> {
    ROOTS.iter().rev().find_map(|&keys| {
        let entry = member(&root(document, keys)?, name);
        entry
            .filter(|entry| keys != ["mcp"] || entry.object_value().as_ref().is_some_and(is_server))
    })
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}

fn edit(path: &Path, change: impl FnOnce(&CstObject) -> Option<()>) -> Result<(), ConfigError> {
    rewrite(path, |old| {
        document::parse(path, old)?;
        let document = CstRootNode::parse(old, &JSON_WITH_COMMENTS).ok();
        let changed = document.filter(|document| {
            document.object_value_or_create().and_then(|root| change(&root)).is_some()
        });
        Ok(changed.ok_or_else(|| changed_meanwhile(path))?.to_string())
    })
}
