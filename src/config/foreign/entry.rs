//! Folds every client's spelling of an entry into ours.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::Place;
use crate::config::{Pattern, server::Transport};

/// Of several, the first counts: Gemini CLI's `url` is for the older transport.
pub const URL_KEYS: [&str; 4] = ["httpUrl", "url", "serverUrl", "baseUrl"];

/// The keys that are taken as they are.
#[rustfmt::skip]
const OURS: &[&str] = &[
    "command", "args", "env", "env_file", "inherit_env", "cwd", "type", "enabled", "disabled",
    "timeout_secs", "start_timeout_secs", "tools", "exclude_tools", "parallel", "lazy", "idle_secs", "protocol_version",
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
        theirs.retain(|key, value| !is_unset(key, value));
        // Beside a command, `baseUrl` is a setting of the server's own.
        let is_address = |key: &&str| *key != "baseUrl" || !theirs.contains_key("command");
        if let Some(url) = URL_KEYS.into_iter().filter(is_address).find_map(|key| theirs.get(key)) {
            entry.set("url", url.clone());
        }
        let is_inactive = theirs.get("isActive").is_some_and(|active| active == false);
        theirs.into_iter().for_each(|(key, value)| entry.take(&key, value));
        if is_inactive {
            entry.set("enabled", false.into());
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
        let folded = key.to_lowercase().replace(['-', '_'], "");
        // People quote these, and there is only one way to read that.
        if folded.contains("timeout") || ["disabled", "enabled", "trust"].contains(&key) {
            value =
                value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value);
        }
        let milliseconds = value.as_f64().map(|number| number / 1000.0);
        match folded.as_str() {
            "tools" if !value.is_array() => self.take_tool_settings(&value),
            _ if OURS.contains(&key)
                && value.is_array()
                && key.ends_with("tools")
                && self.fields.contains_key(key) =>
            {
                self.restrict(key, key, &value)
            }
            _ if OURS.contains(&key) => self.set(key, value),
            "environment" => self.set("env", value),
            "envfile" => self.set("env_file", value),
            "envvars" => self.set("inherit_env", value),
            "transport" | "transporttype" => self.set("type", value),
            "workingdirectory" | "workingdir" => self.set("cwd", value),
            "includetools" | "enabledtools" | "allowedtools" => self.restrict(key, "tools", &value),
            "excludetools" | "excludedtools" | "disabledtools" | "blockedtools" | "deniedtools" => {
                self.restrict(key, "exclude_tools", &value)
            }
            "alwaysallow" | "autoapprove" => {
                self.approved.extend(names(&value).into_iter().flatten())
            }
            "trust" => self.approved.extend((value == true).then(|| "*".into())),
            // VS Code's rules go by the same name, and count only with `sandboxEnabled`.
            "sandbox" if value["filesystem"].is_object() || value["network"].is_object() => {}
            "sandbox" if value != false => self.set("sandbox", value),
            "headers" | "httpheaders" => self.take_headers(key, &value, |text| text),
            "envhttpheaders" => {
                self.take_headers(key, &value, |variable| format!("${{{variable}}}"))
            }
            "bearertokenenvvar" => {
                self.take_headers(key, &json!({"Authorization": value}), |variable| {
                    format!("Bearer ${{{variable}}}")
                })
            }
            "oauth" => self.set("oauth", oauth(&value)),
            "timeout" => self.take_bare_timeout(&value),
            "tooltimeoutsec" => self.set_seconds("timeout_secs", value.as_f64()),
            "timeoutms" | "requesttimeoutms" => self.set_seconds("timeout_secs", milliseconds),
            "startuptimeoutsec" => self.set_seconds("start_timeout_secs", value.as_f64()),
            "startuptimeoutms" => self.set_seconds("start_timeout_secs", milliseconds),
            _ => {}
        }
    }

    fn set(&mut self, key: &str, value: Value) {
        self.fields.insert(key.into(), value);
    }

    /// Codex keeps settings for single tools under `tools`, and Copilot may say `"*"`.
    fn take_tool_settings(&mut self, value: &Value) {
        match value.as_object() {
            Some(tools) => {
                let off =
                    tools.iter().filter(|(_, tool)| **tool == false || tool["enabled"] == false);
                self.extend_list("exclude_tools", off.map(|(name, _)| Pattern::from_foreign(name)));
            }
            None if value == "*" => {}
            None => self.restrict("tools", "tools", value),
        }
    }

    fn take_headers(&mut self, key: &str, written: &Value, spell: impl Fn(String) -> String) {
        let Some(headers) = written.as_object() else {
            return self.fault = Some(format!("`{key}` is not an object of names and values"));
        };
        for (name, value) in headers.iter().filter(|(_, value)| !value.is_null()) {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            self.fields.entry("headers").or_insert(json!({}))[name] = spell(text).into();
        }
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
        let Some(number) = value.as_f64().filter(|&number| number > 0.0) else {
            return self
                .notes
                .push("`timeout` is left out, because it is not a number above 0".into());
        };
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
        match Transport::named(name) {
            Ok(Transport::Stdio) if !self.fields.contains_key("command") => {
                drop(self.fields.shift_remove("type"))
            }
            Ok(Transport::Stdio) => self.fields.retain(|key, _| !["type", "url"].contains(&&**key)),
            Ok(Transport::Http) => self.set("type", "http".into()),
            Ok(Transport::OldSse) => {}
            Err(fault) => self.fault = Some(fault),
        }
    }
}

/// Programs that write a file from a form leave the fields that were not filled in.
fn is_unset(key: &str, value: &Value) -> bool {
    let is_text =
        URL_KEYS.contains(&key) || ["command", "cwd", "type", "args", "envFile"].contains(&key);
    let is_table = ["env", "headers"].contains(&key);
    value.is_null() || (is_text || is_table) && value == "" || is_table && *value == json!([])
}

fn oauth(written: &Value) -> Value {
    let names = [
        ("clientId", "client_id"),
        ("clientSecret", "client_secret"),
        ("scopes", "scopes"),
        ("callbackPort", "redirect_port"),
        ("clientMetadataUrl", "client_metadata_url"),
    ];
    let known = |(theirs, ours)| Some((ours, written.get(theirs).or(written.get(ours))?.clone()));
    names.into_iter().filter_map(known).collect()
}

fn names(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|name| name.as_str().map(Pattern::from_foreign)).collect()
}
