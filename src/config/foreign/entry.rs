//! Folds every client's spelling of an entry into ours.

use std::path::Path;

use serde_json::{Map, Value};

use super::Place;
use crate::config::Pattern;

/// Their keys that mean one of ours.
const SYNONYMS: [(&str, &str); 8] = [
    ("environment", "env"),
    ("envFile", "env_file"),
    ("env_vars", "inherit_env"),
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("transportType", "type"),
    ("transport", "type"),
    ("workingDirectory", "cwd"),
];

#[rustfmt::skip]
const OURS: &[&str] = &[
    "command", "args", "env", "env_file", "inherit_env", "cwd", "type", "url", "headers", "enabled", "disabled",
    "timeout_secs", "start_timeout_secs", "tools", "exclude_tools", "parallel", "lazy", "idle_secs", "protocol_version",
    "sandbox",
];

/// An entry in our spelling. It means the same in any file, so `import` can copy it.
#[derive(Clone, Default)]
pub struct Entry {
    pub fields: Map<String, Value>,
    pub notes: Vec<String>,
    /// Why it must not run.
    pub fault: Option<String>,
    /// Globs of the tools that its file lets run unasked.
    pub approved: Vec<String>,
}

impl Entry {
    pub(super) fn translate(written: &Value, place: &Place, workspace: Option<&Path>) -> Self {
        let mut entry = Self::default();
        let Some(mut theirs) = written.as_object().cloned() else {
            return Self { fault: Some("the entry is not an object".into()), ..entry };
        };
        // Cline nests the entry under `transport`, and older Zed under `command`.
        for wrapper in ["transport", "command"] {
            if let Some(Value::Object(inner)) = theirs.get(wrapper).cloned() {
                theirs.shift_remove(wrapper);
                theirs.extend(inner.into_iter().map(|(key, value)| {
                    (if key == "path" { "command".into() } else { key }, value)
                }));
            }
        }
        for (key, value) in theirs.into_iter().filter(|(_, value)| !value.is_null()) {
            entry.take(&key, value);
        }
        entry.split_command_list();
        entry.fold_transport();
        if !entry.fields.contains_key("command")
            && (written.get("settings").is_some() || written["source"] == "extension")
        {
            entry.fault = Some(
                "it comes with an editor extension, and the file does not say how to run it".into(),
            );
        }
        let wants_sandbox =
            written["sandboxEnabled"] == true || written["sandboxEnabled"] == "true";
        if wants_sandbox && !entry.fields.contains_key("sandbox") {
            entry.fault = Some(
                "its file asks for another program's sandbox; give it a `sandbox` with `read`, `write` and `network`".into(),
            );
        }
        entry.anchor(place, workspace);
        entry
    }

    pub fn value(&self) -> Value {
        self.fields.clone().into()
    }

    /// Running it would make every call go round in a circle.
    pub(super) fn is_toolmux(&self) -> bool {
        let text = |key| self.fields.get(key).and_then(Value::as_str).unwrap_or_default();
        let is_our_program =
            |path: &str| Path::new(path).file_name().is_some_and(|name| name == "toolmux");
        let is_our_port = |url: url::Url| {
            matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
                && url.port() == Some(8665)
        };
        is_our_program(text("command"))
            || text("command").split_whitespace().next().is_some_and(is_our_program)
            || text("url").parse().is_ok_and(is_our_port)
    }

    pub(super) fn extend_list(&mut self, key: &str, globs: impl IntoIterator<Item = String>) {
        if let Value::Array(list) = self.fields.entry(key).or_insert(Value::Array(Vec::new())) {
            list.extend(globs.into_iter().map(Value::from));
        }
    }

    fn take(&mut self, key: &str, mut value: Value) {
        // People quote these, and there is only one way to read that.
        if key.contains("timeout") || ["disabled", "enabled", "trust"].contains(&key) {
            value =
                value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value);
        }
        let ours = SYNONYMS.iter().find(|(theirs, _)| *theirs == key).map_or(key, |(_, ours)| ours);
        match key {
            "includeTools" | "enabled_tools" | "enabledTools" => {
                self.restrict(key, "tools", &value)
            }
            "excludeTools" | "disabled_tools" | "disabledTools" => {
                self.restrict(key, "exclude_tools", &value)
            }
            "alwaysAllow" | "autoApprove" => {
                self.approved.extend(names(&value).into_iter().flatten())
            }
            "trust" => self.approved.extend((value == true).then(|| "*".into())),
            // VS Code's rules go by the same name, and count only with `sandboxEnabled`.
            "sandbox"
                if value == false
                    || value["filesystem"].is_object()
                    || value["network"].is_object() => {}
            "bearer_token_env_var" => self.set_header(
                "Authorization",
                format!("Bearer ${{{}}}", value.as_str().unwrap_or_default()),
            ),
            "env_http_headers" => {
                for (name, variable) in value.as_object().into_iter().flatten() {
                    self.set_header(
                        name,
                        format!("${{{}}}", variable.as_str().unwrap_or_default()),
                    );
                }
            }
            "headers" | "http_headers" => {
                for (name, text) in value.as_object().into_iter().flatten() {
                    self.set_header(
                        name,
                        text.as_str().map_or_else(|| text.to_string(), String::from),
                    );
                }
            }
            "oauth" => {
                let names = [
                    ("clientId", "client_id"),
                    ("clientSecret", "client_secret"),
                    ("scopes", "scopes"),
                    ("callbackPort", "redirect_port"),
                    ("", "client_metadata_url"),
                ];
                let known = names.iter().filter_map(|(theirs, ours)| {
                    Some(((*ours).to_owned(), value.get(theirs).or(value.get(ours))?.clone()))
                });
                self.fields.insert("oauth".into(), known.collect());
            }
            "timeout" => self.take_bare_timeout(&value),
            "tool_timeout_sec" => self.set_seconds("timeout_secs", value.as_f64()),
            "startup_timeout_sec" => self.set_seconds("start_timeout_secs", value.as_f64()),
            "startup_timeout_ms" => {
                self.set_seconds("start_timeout_secs", value.as_f64().map(|ms| ms / 1000.0))
            }
            // Codex keeps settings for single tools here.
            "tools" if value.is_object() => {
                let off = value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, tool)| **tool == false || tool["enabled"] == false);
                self.extend_list("exclude_tools", off.map(|(name, _)| Pattern::from_foreign(name)));
            }
            "tools" | "exclude_tools" if value.is_array() && self.fields.contains_key(key) => {
                self.restrict(key, key, &value)
            }
            _ if OURS.contains(&ours) => drop(self.fields.insert(ours.into(), value)),
            _ => {}
        }
    }

    fn set_header(&mut self, name: &str, value: String) {
        self.fields.entry("headers").or_insert(Map::new().into())[name] = value.into();
    }

    /// A restriction that cannot be read must not be read as none.
    fn restrict(&mut self, theirs: &str, ours: &str, value: &Value) {
        match names(value) {
            Some(names) if names.is_empty() && ours == "exclude_tools" => {}
            Some(names) => self.extend_list(ours, names),
            None => self.fault = Some(format!("`{theirs}` is not a list of names")),
        }
    }

    /// Cline means seconds, Gemini CLI milliseconds, and nothing in the file says which.
    fn take_bare_timeout(&mut self, value: &Value) {
        let Some(number) = value.as_f64().filter(|&number| number > 0.0) else { return };
        let (seconds, unit) =
            if number < 1000.0 { (number, "seconds") } else { (number / 1000.0, "milliseconds") };
        self.notes.push(format!("`timeout`: {value} is read as {unit}"));
        self.set_seconds("timeout_secs", Some(seconds));
    }

    fn set_seconds(&mut self, key: &str, seconds: Option<f64>) {
        if let Some(seconds) = seconds.filter(|&seconds| seconds > 0.0) {
            self.fields.entry(key).or_insert((seconds.ceil() as u32).into());
        }
    }

    /// opencode writes the program and its arguments as one list.
    fn split_command_list(&mut self) {
        let Some(Value::Array(words)) = self.fields.get("command").cloned() else { return };
        let more = self.fields.get("args").and_then(Value::as_array).cloned().unwrap_or_default();
        let mut words = words.into_iter().chain(more);
        self.fields.insert("command".into(), words.next().unwrap_or("".into()));
        self.fields.insert("args".into(), words.collect());
        // There it limits the listing of tools and not their calls, so ours would be far too short.
        if let Some(at) = self.notes.iter().position(|note| note.starts_with("`timeout`")) {
            self.fields.shift_remove("timeout_secs");
            self.notes[at] = "`timeout` is left out, because it was not meant for calls".into();
        }
    }

    fn fold_transport(&mut self) {
        let Some(Value::String(name)) = self.fields.get("type") else { return };
        match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "stdio" | "local" => drop(self.fields.shift_remove("type")),
            "http" | "streamablehttp" | "remote" => {
                drop(self.fields.insert("type".into(), "http".into()))
            }
            "sse" => {}
            _ => self.fault = Some(format!("`type`: `{name}` is none of stdio, http and sse")),
        }
    }

    /// Ties what is relative to the file's place, and rewrites other clients' placeholders.
    fn anchor(&mut self, place: &Place, workspace: Option<&Path>) {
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

fn names(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|name| name.as_str().map(Pattern::from_foreign)).collect()
}

fn literal(path: &Path) -> String {
    path.display().to_string().replace("${", "$${")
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
    // opencode writes `{env:NAME}` and `{file:PATH}` without the dollar.
    for opening in ["{env:", "{file:"] {
        text =
            text.replace(&format!("${opening}"), opening).replace(opening, &format!("${opening}"));
    }
    let mut pieces = text.split("${file:");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, path| match path.starts_with(['/', '~', '$']) {
        true => format!("{text}${{file:{path}"),
        false => format!("{text}${{file:{}/{path}", literal(place.folder())),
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
