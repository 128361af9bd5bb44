//! One entry of `mcp_servers`, checked and with its variables resolved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::environment::{self, Inheritance};
use super::{Pattern, Secrets, Variables, error::reword, paths::folder_of, settings::Seconds};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "command", "args", "env", "cwd", "inherit_env", "transport", "type", "url", "headers",
    "enabled", "disabled", "timeout_secs", "start_timeout_secs", "tools", "parallel", "protocol_version",
];

const DEFAULT_TIMEOUT: Seconds = Seconds::new(300);

#[derive(Clone, Debug, PartialEq)]
pub struct ServerEntry {
    /// The file that holds the entry.
    pub source: PathBuf,
    pub enabled: bool,
    /// How to run the server, or what is wrong with the entry.
    pub launch: Result<Arc<Launch>, String>,
}

#[derive(PartialEq)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub timeout: Duration,
    pub start_timeout: Duration,
    /// The server's own names of the tools to take; all of them when absent.
    pub tools: Option<Vec<Pattern>>,
    pub parallel: bool,
    pub protocol_version: Option<String>,
    pub secrets: Secrets,
}

impl ServerEntry {
    pub(super) fn resolve(
        entry: Value,
        source: &Path,
        variables: &Variables,
        inheritance: &Inheritance,
    ) -> Self {
        let enabled = entry["enabled"] != false && entry["disabled"] != true;
        let reader = Reader { entry, variables, secrets: Secrets::default() };
        let launch = reader.launch(folder_of(source), inheritance).map(Arc::new);
        Self { source: source.into(), enabled, launch }
    }
}

impl Launch {
    pub fn takes(&self, tool: &str) -> bool {
        self.tools
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(tool)))
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Launch").field("command", &self.command).finish_non_exhaustive()
    }
}

/// Reads an entry key by key, so that every error names its key.
struct Reader<'a> {
    entry: Value,
    variables: &'a Variables,
    secrets: Secrets,
}

impl Reader<'_> {
    fn launch(mut self, folder: &Path, inheritance: &Inheritance) -> Result<Launch, String> {
        self.get::<bool>("enabled").and(self.get::<bool>("disabled"))?;
        let transport = self.get::<String>("transport")?.or(self.get("type")?);
        if transport.is_some_and(|name| name != "stdio") || !self.entry["url"].is_null() {
            return Err(
                "this version runs only stdio servers: give a `command`, not a `url`".into()
            );
        }
        let command = self.expanded("command")?.filter(|command| !command.is_empty());
        let command = command.ok_or("the entry has no `command`")?;
        let cwd = self.expanded("cwd")?.map(|cwd| folder.join(cwd));
        let seconds = |key| self.get(key).map(|set| set.unwrap_or(DEFAULT_TIMEOUT).duration());
        Ok(Launch {
            timeout: seconds("timeout_secs")?,
            start_timeout: seconds("start_timeout_secs")?,
            command: locate(command, cwd.as_deref(), folder),
            args: self.args()?,
            env: self.env(inheritance)?,
            cwd,
            tools: self.get("tools")?,
            parallel: self.get("parallel")?.unwrap_or(false),
            protocol_version: self.get("protocol_version")?,
            secrets: self.secrets,
        })
    }

    fn args(&mut self) -> Result<Vec<String>, String> {
        let written: Vec<Value> = self.get("args")?.unwrap_or_default();
        let args = written.iter().map(|arg| self.expand("args", &scalar("args", arg)?));
        let args: Vec<_> = args.collect::<Result<_, _>>()?;
        self.secrets.add_from_arguments(&args);
        Ok(args)
    }

    fn env(&mut self, inheritance: &Inheritance) -> Result<BTreeMap<String, String>, String> {
        let mut env = inheritance.environment(self.get("inherit_env")?.as_ref());
        for (name, value) in &env {
            match environment::is_base(name) {
                true => self.secrets.add_from_url(value),
                false => self.secrets.add_named(name, value),
            }
        }
        for (name, value) in self.get::<BTreeMap<String, Value>>("env")?.unwrap_or_default() {
            let key = format!("env.{name}");
            let value = self.variables.expand_secret(&scalar(&key, &value)?, &mut self.secrets);
            let value = value.map_err(|error| format!("`{key}`: {error}"))?;
            self.secrets.add_named(&name, &value);
            env.insert(name, value);
        }
        Ok(env)
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        serde::Deserialize::deserialize(&self.entry[key])
            .map_err(|error| format!("`{key}`: {}", reword(&error.to_string())))
    }

    fn expanded(&mut self, key: &str) -> Result<Option<String>, String> {
        self.get::<String>(key)?.map(|text| self.expand(key, &text)).transpose()
    }

    fn expand(&mut self, key: &str, text: &str) -> Result<String, String> {
        self.variables.expand(text, &mut self.secrets).map_err(|error| format!("`{key}`: {error}"))
    }
}

/// People write `PORT = 8080` and mean the text.
fn scalar(key: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}`: expected text, a number or a boolean")),
    }
}

/// A relative command starts from `cwd`. Without one, it is the file beside the entry if there
/// is such a file, so that it does not matter where the daemon was started.
fn locate(command: String, cwd: Option<&Path>, folder: &Path) -> String {
    let located = cwd.unwrap_or(folder).join(&command);
    match command.contains('/') && (cwd.is_some() || located.exists()) {
        true => located.display().to_string(),
        false => command,
    }
}
