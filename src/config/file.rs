//! Reads `config.toml`.

use std::{collections::BTreeMap, path::Path};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;

use super::paths::read_optional;
use super::settings::{Features, Listen, Permissions, Seconds};
use super::{
    ConfigError, Decision, Limits, NameFormat, Paths, Profile, Rule, Settings, document, server,
    upstream,
};

pub struct ConfigFile {
    pub settings: Settings,
    pub rules: Vec<Rule>,
    pub profiles: IndexMap<String, Profile>,
    pub upstreams: IndexMap<String, upstream::Written>,
    /// Not yet typed, because a broken entry must fail alone.
    pub servers: IndexMap<String, Value>,
    pub include: Vec<String>,
    pub disabled_servers: Vec<String>,
    pub is_blank: bool,
}

/// The settings of toolmux.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "config.toml")]
struct Written {
    /// The address to listen on, or a list of them.
    listen: Listen,
    /// The model for profiles that name none.
    default_model: Option<String>,
    /// The key that clients must give, instead of a generated one. May be `$VARIABLE`.
    owner_key: Option<String>,
    /// How tools are named for models, from `{server}` and `{tool}`.
    tool_name_format: NameFormat,
    /// Other clients' files, whose servers are taken and followed live.
    include: Vec<String>,
    /// Servers that stay off, whichever file names them.
    disabled_servers: Vec<String>,
    /// The web pages that may call the API, such as `http://localhost:3000`.
    allowed_origins: Vec<String>,
    /// `lazy` for every server that does not say.
    lazy: bool,
    /// `idle_secs` for every server that does not say.
    idle_secs: Option<Seconds>,
    #[schemars(with = "BTreeMap<String, upstream::Written>")]
    upstreams: IndexMap<Spanned<String>, upstream::Written>,
    #[schemars(with = "BTreeMap<String, server::Written>")]
    mcp_servers: IndexMap<String, IndexMap<Spanned<String>, Value>>,
    #[schemars(with = "BTreeMap<String, Profile>")]
    profiles: IndexMap<Spanned<String>, Profile>,
    permissions: WrittenPermissions,
    features: Features,
    limits: Limits,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Permissions")]
struct WrittenPermissions {
    /// For a call that no rule matches.
    default: Decision,
    /// How long a call waits for a person who is watching.
    timeout_secs: Seconds,
    rules: Vec<Rule>,
}

impl Default for WrittenPermissions {
    fn default() -> Self {
        Self { default: Decision::Ask, timeout_secs: Seconds::new(120), rules: Vec::new() }
    }
}

/// The JSON Schema of the file, in the draft that TOML editors read.
pub fn schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Written>()
        .to_value()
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
        let written: Written = document::parse_toml(path, text)?;
        // A mistyped key is an error of the file, and not only of its server.
        for key in written.mcp_servers.values().flat_map(IndexMap::keys) {
            if let Err(unknown) = server::Written::deserialize(json!({key.get_ref(): null})) {
                return Err(at(key.span().start, &unknown.to_string()));
            }
        }
        if let Some(name) = written.upstreams.keys().find(|name| name.get_ref().contains('/')) {
            return Err(at(name.span().start, "an upstream's name cannot hold a `/`"));
        }

        let lacks_model = |(_, profile): &(_, &Profile)| {
            profile.model.is_none() && written.default_model.is_none()
        };
        if let Some((name, _)) = written.profiles.iter().find(lacks_model) {
            return Err(at(
                name.span().start,
                "this profile needs a `model`, or the file a `default_model`",
            ));
        }

        let WrittenPermissions { default, timeout_secs, rules } = written.permissions;
        let settings = Settings {
            listen: written.listen,
            default_model: written.default_model,
            owner_key: written.owner_key,
            upstream: None,
            tool_name_format: written.tool_name_format,
            allowed_origins: written.allowed_origins,
            lazy: written.lazy,
            idle_secs: written.idle_secs,
            permissions: Permissions { default, timeout_secs },
            features: written.features,
            limits: written.limits,
        };
        let servers = written
            .mcp_servers
            .into_iter()
            .map(|(name, entry)| (name, without_spans(entry).collect()));
        Ok(Self {
            settings,
            rules,
            profiles: without_spans(written.profiles).collect(),
            upstreams: without_spans(written.upstreams).collect(),
            servers: servers.collect(),
            include: written.include,
            disabled_servers: written.disabled_servers,
            is_blank: text.trim().is_empty(),
        })
    }
}

fn without_spans<T>(table: IndexMap<Spanned<String>, T>) -> impl Iterator<Item = (String, T)> {
    table.into_iter().map(|(key, value)| (key.into_inner(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_says_nothing_lets_in_only_this_machine_and_no_page() {
        let settings = ConfigFile::parse("config.toml".as_ref(), "").unwrap().settings;

        assert_eq!(settings.listen.0, ["127.0.0.1:8665".parse().unwrap()]);
        assert!(settings.allowed_origins.is_empty());
    }
}
