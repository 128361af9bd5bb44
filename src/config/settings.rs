//! The settings that are single values, and how variables and flags override them.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConfigError, Decision, Variables, error::reword};

/// What the command line overrides.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub listen: Vec<String>,
    pub upstream: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Settings {
    pub listen: Listen,
    pub default_model: Option<String>,
    pub owner_key: Option<String>,
    /// The URL of `--upstream`.
    pub upstream: Option<String>,
    pub tool_name_format: NameFormat,
    #[serde(default)]
    pub allowed_origins: Vec<String>,
    pub lazy: bool,
    pub idle_secs: Option<Seconds>,
    pub permissions: Permissions,
    pub features: Features,
    pub limits: Limits,
}

impl Settings {
    /// Applies `TOOLMUX_LISTEN`, `TOOLMUX_LIMITS__MAX_ROUNDS` and their like, then `flags`.
    pub(super) fn overridden(
        &self,
        variables: &Variables,
        flags: &Flags,
    ) -> Result<Self, ConfigError> {
        let set = variables.iter().filter(|(_, value)| !value.is_empty());
        let environment = config::Environment::with_prefix("TOOLMUX")
            .prefix_separator("_")
            .separator("__")
            .source(Some(set.map(|(name, value)| (name.into(), value.into())).collect()));
        let origins = variables
            .get("TOOLMUX_ALLOWED_ORIGINS")
            .map(|list| list.split(',').collect::<Vec<_>>());
        let layered = || {
            config::Config::builder()
                .add_source(config::Config::try_from(self)?)
                .add_source(environment)
                .set_override_option("allowed_origins", origins)?
                .set_override_option(
                    "listen",
                    (!flags.listen.is_empty()).then(|| flags.listen.clone()),
                )?
                .set_override_option("upstream", flags.upstream.clone())?
                .build()?
                .try_deserialize()
        };
        layered().map_err(|error: config::ConfigError| {
            ConfigError::Setting(format!(
                "in a flag or TOOLMUX_ variable: {}",
                reword(&error.to_string())
            ))
        })
    }
}

/// Whether a variable of this name overrides a setting.
pub fn is_setting(name: &str) -> bool {
    name.starts_with("TOOLMUX_") && name != "TOOLMUX_CONFIG"
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Settings").field("listen", &self.listen).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Addresses")]
pub struct Listen(pub Vec<SocketAddr>);

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`listen` is an address such as \"127.0.0.1:8665\", or a list of them"
)]
enum Addresses {
    One(String),
    Several(Vec<String>),
}

impl Default for Listen {
    fn default() -> Self {
        Self(vec![([127, 0, 0, 1], 8665).into()])
    }
}

impl TryFrom<Addresses> for Listen {
    type Error = String;

    fn try_from(written: Addresses) -> Result<Self, String> {
        let written = match written {
            Addresses::One(address) => address,
            Addresses::Several(addresses) => addresses.join(","),
        };
        let parse = |address: &str| {
            let parsed = address.trim().replace("localhost", "127.0.0.1").parse();
            parsed.map_err(|_| format!("cannot listen on `{address}`: write an address and a port, such as 127.0.0.1:8665"))
        };
        written.split(',').map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// How a tool is named for models.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct NameFormat(String);

impl NameFormat {
    pub fn apply(&self, server: &str, tool: &str) -> String {
        let parts: Vec<_> =
            self.0.split("{tool}").map(|part| part.replace("{server}", server)).collect();
        parts.join(tool)
    }
}

impl Default for NameFormat {
    fn default() -> Self {
        Self("mcp__{server}__{tool}".into())
    }
}

impl TryFrom<String> for NameFormat {
    type Error = &'static str;

    fn try_from(format: String) -> Result<Self, Self::Error> {
        let fixed = format.replace("{tool}", "").replace("{server}", "");
        let legal = fixed.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        (legal && format.contains("{tool}")).then_some(Self(format)).ok_or(
            "`tool_name_format` holds {tool}, and besides only {server}, letters, digits, `_` and `-`",
        )
    }
}

/// A time limit. Zero is refused, because it reads as both "at once" and "never".
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Seconds(NonZeroU32);

impl Seconds {
    pub const fn new(seconds: u32) -> Self {
        Self(NonZeroU32::new(seconds).expect("a default is not zero"))
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.get().into())
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Permissions {
    pub default: Decision,
    pub timeout_secs: Seconds,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Features {
    /// Makes the default decision `allow`. Rules still hold.
    pub auto_approve_tools: bool,
    /// Logs the traffic with MCP servers, with secrets masked.
    pub debug_logging: bool,
    /// Reloads when one of the files changes.
    pub live_reload: bool,
    /// Offers no tools to a chat front end's requests for titles, tags and the like.
    pub detect_chores: bool,
    /// Adds the `instructions` of the offered servers to the system prompt.
    pub server_instructions: bool,
    /// When the model gets an index and a search tool instead of every tool.
    pub tool_search: ToolSearch,
    /// Lets the model write JavaScript that calls tools, and read only what that returns.
    pub code_mode: bool,
    /// As `upstream/model`. Tool search then ranks by meaning as well as by words.
    pub embedding_model: Option<String>,
    /// Asks about a waiting call in a desktop notification too.
    pub desktop_notifications: bool,
    /// The base URL of an OTLP/HTTP receiver for traces. The default is `OTEL_EXPORTER_OTLP_ENDPOINT`.
    pub otlp_endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolSearch {
    /// Over 128 tools, about 10,000 tokens, or a quarter of the model's context.
    Auto,
    Always,
    Never,
}

impl Default for Features {
    fn default() -> Self {
        Self {
            auto_approve_tools: false,
            debug_logging: false,
            live_reload: true,
            detect_chores: true,
            server_instructions: true,
            tool_search: ToolSearch::Auto,
            code_mode: false,
            embedding_model: None,
            desktop_notifications: true,
            otlp_endpoint: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many rounds of one request may call tools.
    pub max_rounds: u32,
    /// After this many tokens in one request, the model has to answer.
    pub max_turn_tokens: Option<NonZeroU64>,
    /// After this long in one request, the model has to answer.
    pub max_turn_secs: Option<Seconds>,
    /// How much of one result a model sees.
    pub max_result_bytes: NonZeroUsize,
    pub max_request_bytes: NonZeroUsize,
    /// How long runs and calls are kept. With 0, no text, arguments or results go to disk.
    pub history_days: u32,
    /// The size at which the oldest history goes.
    pub history_bytes: NonZeroU64,
    /// How long running requests get to finish after SIGTERM.
    pub shutdown_secs: Seconds,
}

impl Default for Limits {
    fn default() -> Self {
        let bytes = |count| NonZeroUsize::new(count).expect("a default is not zero");
        Self {
            max_rounds: 25,
            max_turn_tokens: None,
            max_turn_secs: None,
            max_result_bytes: bytes(100_000),
            max_request_bytes: bytes(64 << 20),
            history_days: 30,
            history_bytes: NonZeroU64::new(256 << 20).expect("a default is not zero"),
            shutdown_secs: Seconds::new(20),
        }
    }
}
