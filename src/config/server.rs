//! One server's entry, checked and with its variables resolved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::environment::{Inherit, Inheritance};
use super::program::path_with_interpreter;
use super::reader::Reader;
use super::remote::{OAuthSettings, Remote};
use super::sandbox::{self, Sandbox};
use super::{
    OwnerKey, Pattern, Secrets, Source, Variables, error::reword, paths::folder_of,
    settings::Seconds,
};

const DEFAULT_TIMEOUT: Seconds = Seconds::new(300);
const DEFAULT_LAZY_IDLE: Seconds = Seconds::new(600);

/// An MCP server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Server")]
pub struct Written {
    /// The program to run. Without `args` it may be a whole command line; no shell is used.
    command: Option<String>,
    args: Option<Vec<Scalar>>,
    /// Variables for the server, on top of the few that it inherits.
    env: Option<BTreeMap<String, Scalar>>,
    /// A dotenv file with more of them.
    env_file: Option<String>,
    /// Passes on more of the daemon's variables: all, or those that match.
    inherit_env: Option<Inherit>,
    /// The folder to run in. A relative one starts from this file's folder.
    cwd: Option<String>,
    /// `stdio`, `http` or `sse`. It need not be given.
    transport: Option<String>,
    /// The same as `transport`.
    r#type: Option<String>,
    /// Where a remote server is, instead of a `command`.
    url: Option<String>,
    headers: Option<BTreeMap<String, Scalar>>,
    oauth: Option<OAuthSettings>,
    #[expect(dead_code, reason = "`is_enabled` reads it, from broken entries too")]
    enabled: Option<bool>,
    #[expect(dead_code, reason = "as for `enabled`")]
    disabled: Option<bool>,
    /// For listing its tools and for each call. The default is 300.
    timeout_secs: Option<Seconds>,
    /// For starting, which includes the download of a cold `npx`. The default is 300.
    start_timeout_secs: Option<Seconds>,
    /// Takes only the tools that match, by the server's own names for them.
    tools: Option<Vec<Pattern>>,
    /// Leaves out the tools that match.
    exclude_tools: Option<Vec<Pattern>>,
    /// Lets a round's calls run at once even when they are not read-only.
    parallel: Option<bool>,
    /// Starts the server only when one of its tools is called.
    lazy: Option<bool>,
    /// Stops the server after this long without a call. The default is 600 if `lazy`, else never.
    idle_secs: Option<Seconds>,
    /// The MCP revision to open with, such as `2025-11-25`, instead of finding out.
    protocol_version: Option<String>,
    sandbox: Option<sandbox::Written>,
}

/// People write `PORT = 8080` and mean the text.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, a number or a boolean")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

fn texts(table: Option<BTreeMap<String, Scalar>>) -> impl Iterator<Item = (String, String)> {
    table.into_iter().flatten().map(|(name, value)| (name, value.into_text()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
    OldSse,
}

impl Transport {
    /// In any client's spelling.
    pub fn named(name: &str) -> Result<Self, String> {
        match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
            "stdio" | "local" => Ok(Self::Stdio),
            "http" | "streamablehttp" | "streamable" | "httpstream" | "remote" => Ok(Self::Http),
            "sse" => Ok(Self::OldSse),
            _ => Err(format!("the transport `{name}` is none of stdio, http and sse")),
        }
    }
}

impl Written {
    fn transport(&self) -> Result<Transport, String> {
        match (self.transport.as_ref().or(self.r#type.as_ref()), &self.command, &self.url) {
            (Some(name), _, _) => Transport::named(name),
            (None, Some(_), Some(_)) => Err("the entry has both a `command` and a `url`".into()),
            (None, None, Some(_)) => Ok(Transport::Http),
            (None, _, None) => Ok(Transport::Stdio),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerEntry {
    pub source: Source,
    pub enabled: bool,
    /// How to run the server, or what is wrong with the entry.
    pub launch: Result<Arc<Launch>, String>,
    /// How we read what another program's file says about it.
    pub notes: Vec<String>,
}

#[derive(PartialEq)]
pub struct Launch {
    /// If there is one, there is no command.
    pub remote: Option<Remote>,
    pub command: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub parallel: bool,
    pub lazy: bool,
    pub idle: Option<Duration>,
    pub protocol_version: Option<String>,
    pub sandbox: Option<Sandbox>,
    pub secrets: Secrets,
    /// A hash of all that the entry says about which server this is, and so of which tools it has.
    pub identity: String,
    tools: Option<Vec<Pattern>>,
    excluded_tools: Vec<Pattern>,
}

/// What every entry is read against.
pub struct Context<'a> {
    pub variables: &'a Variables,
    pub inheritance: Inheritance<'a>,
    pub owner_key: &'a OwnerKey,
    pub lazy: bool,
    pub idle_secs: Option<Seconds>,
}

pub fn is_enabled(entry: &Value) -> bool {
    entry["enabled"] != false && entry["disabled"] != true
}

impl ServerEntry {
    /// Whether a running server can stay as it is.
    pub fn runs_like(&self, other: &Self) -> bool {
        self.enabled == other.enabled && self.launch == other.launch
    }
}

impl Launch {
    pub(super) fn read(entry: &Value, file: &Path, context: &Context) -> Result<Self, String> {
        let written: Written = serde_path_to_error::deserialize(entry).map_err(|error| {
            format!("`{}`: {}", error.path(), reword(&error.inner().to_string()))
        })?;
        // Another toolmux's key may go to that one.
        let is_own_key = |value: &str| context.owner_key.accepts(value.as_bytes());
        let mut reader = Reader::new(context.variables, &is_own_key, folder_of(file));
        let transport = written.transport()?;
        let cwd = written.cwd.map(|cwd| reader.path("cwd", &cwd)).transpose()?;
        let ((command, args), remote) = if transport == Transport::Stdio {
            let line = written.command.filter(|line| !line.trim().is_empty());
            let line = line.ok_or("the entry has no `command`")?;
            let args = written.args.into_iter().flatten().map(Scalar::into_text).collect();
            (reader.command_line(&line, args, cwd.as_deref())?, None)
        } else {
            let (url, headers) =
                (written.url.ok_or("the entry has no `url`")?, texts(written.headers));
            let (is_old_sse, oauth) =
                (transport == Transport::OldSse, written.oauth.unwrap_or_default());
            (Default::default(), Some(Remote::read(&url, headers, is_old_sse, oauth, &mut reader)?))
        };
        if remote.is_some() && written.sandbox.is_some() {
            return Err("`sandbox` confines a `command`, and a remote server has none".into());
        }
        let sandbox =
            written.sandbox.map(|sandbox| sandbox.resolve(|key, text| reader.path(key, text)));
        let sandbox = sandbox.transpose()?;
        let address = remote.as_ref().map(|remote| {
            (
                remote.url.as_str(),
                remote.headers.values().map(|value| value.as_bytes()).collect::<Vec<_>>(),
            )
        });
        let own_env = reader.env(written.env_file.as_deref(), texts(written.env))?;
        let identity = serde_json::json!([
            command,
            args,
            cwd.as_deref().map(Path::to_string_lossy),
            own_env,
            address,
            written.protocol_version
        ]);

        let mut env =
            context.inheritance.environment(written.inherit_env.as_ref(), &mut reader.secrets);
        env.extend(own_env);
        if let Some(path) = path_with_interpreter(command.as_ref(), search_path(&env)) {
            env.insert("PATH".into(), path);
        }
        let lazy = written.lazy.unwrap_or(context.lazy);
        let idle = written.idle_secs.or(context.idle_secs).or(lazy.then_some(DEFAULT_LAZY_IDLE));
        Ok(Self {
            remote,
            command,
            args,
            env,
            cwd,
            timeout: written.timeout_secs.unwrap_or(DEFAULT_TIMEOUT).duration(),
            start_timeout: written.start_timeout_secs.unwrap_or(DEFAULT_TIMEOUT).duration(),
            parallel: written.parallel.unwrap_or(false),
            lazy,
            idle: idle.map(Seconds::duration),
            protocol_version: written.protocol_version,
            sandbox,
            secrets: reader.secrets,
            identity: hex::encode(Sha256::digest(identity.to_string())),
            tools: written.tools,
            excluded_tools: written.exclude_tools.unwrap_or_default(),
        })
    }

    /// By the server's own name for the tool.
    pub fn takes(&self, tool: &str) -> bool {
        let any_matches =
            |patterns: &Vec<Pattern>| patterns.iter().any(|pattern| pattern.matches(tool));
        self.tools.as_ref().is_none_or(any_matches) && !any_matches(&self.excluded_tools)
    }

    pub fn search_path(&self) -> &str {
        search_path(&self.env)
    }

    /// Until a remote server has shown which it has.
    pub fn transport(&self) -> &'static str {
        self.remote
            .as_ref()
            .map_or("stdio", |remote| if remote.is_old_sse { "sse" } else { "http" })
    }

    /// The file that `command` names, given this `PATH`.
    pub fn program(&self, search_path: &str) -> Option<PathBuf> {
        which::which_in(
            &self.command,
            Some(search_path),
            std::env::current_dir().unwrap_or_default(),
        )
        .ok()
    }
}

fn search_path(env: &BTreeMap<String, String>) -> &str {
    env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str)
}

impl fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Launch").field("command", &self.command).finish_non_exhaustive()
    }
}
