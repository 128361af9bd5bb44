//! Makes an entry mean the same wherever it is copied to.

use std::path::Path;

use serde_json::Value;

use super::{Entry, Place};
use crate::config::variables::{is_name, literal};

impl Entry {
    /// Ties what is relative to the file's place, and rewrites other clients' placeholders.
    pub(super) fn anchor(&mut self, place: &Place, workspace: Option<&Path>) {
        self.fields
            .values_mut()
            .for_each(|value| rewrite_strings(value, &|text| placeholders(text, place, workspace)));
        if let Some(workspace) = workspace.filter(|_| self.fields.contains_key("command")) {
            self.fields.entry("cwd").or_insert(literal(workspace).into());
        }
        let has_cwd = self.fields.contains_key("cwd");
        for key in ["cwd", "env_file", "command"] {
            let Some(Value::String(path)) = self.fields.get_mut(key) else { continue };
            let is_meant = key != "command"
                || !has_cwd && path.contains('/') && place.folder().join(&path).exists();
            if is_meant {
                *path = anchored(path, place);
            }
        }
        if let Some(sandbox) = self.fields.get_mut("sandbox").filter(|value| value.is_object()) {
            rewrite_strings(sandbox, &|path| anchored(path, place));
        }
    }
}

fn anchored(path: &str, place: &Place) -> String {
    match path.is_empty() || path.starts_with(['/', '~', '$']) {
        true => path.into(),
        false => format!("{}/{}", literal(place.folder()), path.trim_start_matches("./")),
    }
}

fn placeholders(text: &str, place: &Place, workspace: Option<&Path>) -> String {
    let mut text = text.to_owned();
    if let Some(workspace) = workspace {
        let name = literal(workspace.file_name().unwrap_or_default().as_ref());
        text = text.replace("${workspaceFolderBasename}", &name);
        text = text
            .replace("${workspaceFolder}", &literal(workspace))
            .replace("${workspaceRoot}", &literal(workspace));
    }
    let text = with_dollars(&text);
    let mut pieces = text.split("${file:");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, path| match path.starts_with(['/', '~', '$']) {
        true => format!("{text}${{file:{path}"),
        false => format!("{text}${{file:{}/{path}", literal(place.folder())),
    })
}

/// opencode writes `{env:NAME}` and `{file:PATH}` without the dollar. An object in a script does
/// not look quite like that.
fn with_dollars(text: &str) -> String {
    let is_reference = |inside: &str| match inside.split_once(':') {
        Some(("env", name)) => is_name(name),
        Some(("file", path)) => !path.starts_with(' ') && !path.contains(['"', '\'', ',', '(']),
        _ => false,
    };
    let mut pieces = text.split('{');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let lacks_dollar = !text.ends_with('$')
            && piece.split_once('}').is_some_and(|(inside, _)| is_reference(inside));
        text + if lacks_dollar { "${" } else { "{" } + piece
    })
}

fn rewrite_strings(value: &mut Value, rewrite: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, rewrite)),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(|member| rewrite_strings(member, rewrite));
        }
        _ => {}
    }
}
