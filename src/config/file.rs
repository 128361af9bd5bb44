//! Reads `config.toml`.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::error::unknown_key;
use super::paths::read_optional;
use super::settings::{Features, Listen, Permissions, Seconds};
use super::{ConfigError, Decision, Limits, NameFormat, Paths, Rule, Settings, server, upstream};

pub struct ConfigFile {
    pub settings: Settings,
    pub rules: Vec<Rule>,
    pub upstreams: IndexMap<String, upstream::Written>,
    /// Not yet typed, because a broken entry must fail alone.
    pub servers: IndexMap<String, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    listen: Listen,
    default_model: Option<String>,
    owner_key: Option<String>,
    tool_name_format: NameFormat,
    allowed_origins: Vec<String>,
    upstreams: IndexMap<Spanned<String>, upstream::Written>,
    mcp_servers: IndexMap<String, IndexMap<Spanned<String>, serde_json::Value>>,
    permissions: WrittenPermissions,
    features: Features,
    limits: Limits,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenPermissions {
    default: Decision,
    timeout_secs: Seconds,
    rules: Vec<Rule>,
}

impl Default for WrittenPermissions {
    fn default() -> Self {
        Self { default: Decision::Ask, timeout_secs: Seconds::new(120), rules: Vec::new() }
    }
}

impl ConfigFile {
    pub fn read(paths: &Paths) -> Result<Self, ConfigError> {
        match read_optional(&paths.config)? {
            None if paths.config_is_named => {
                Err(ConfigError::io("read", &paths.config)(std::io::ErrorKind::NotFound.into()))
            }
            text => Self::parse(&paths.config, &text.unwrap_or_default()),
        }
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let at = |offset, message: &str| ConfigError::at(path, text, offset, message);
        let written: Written = toml::from_str(text)
            .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;

        let mut keys = written.mcp_servers.values().flat_map(IndexMap::keys);
        if let Some(key) = keys.find(|key| !server::KEYS.contains(&key.get_ref().as_str())) {
            return Err(at(key.span().start, &unknown_key(key.get_ref(), server::KEYS)));
        }
        if let Some(name) = written.upstreams.keys().find(|name| name.get_ref().contains('/')) {
            return Err(at(name.span().start, "an upstream's name cannot hold a `/`"));
        }

        let WrittenPermissions { default, timeout_secs, rules } = written.permissions;
        let settings = Settings {
            listen: written.listen,
            default_model: written.default_model,
            owner_key: written.owner_key,
            upstream: None,
            tool_name_format: written.tool_name_format,
            allowed_origins: written.allowed_origins,
            permissions: Permissions { default, timeout_secs },
            features: written.features,
            limits: written.limits,
        };
        let servers = written.mcp_servers.into_iter();
        let servers = servers.map(|(name, entry)| (name, without_spans(entry).collect())).collect();
        Ok(Self { settings, rules, upstreams: without_spans(written.upstreams).collect(), servers })
    }
}

fn without_spans<T>(table: IndexMap<Spanned<String>, T>) -> impl Iterator<Item = (String, T)> {
    table.into_iter().map(|(key, value)| (key.into_inner(), value))
}
