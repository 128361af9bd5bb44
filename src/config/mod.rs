//! Turns the user's files, variables and flags into one checked, immutable [`Config`].
//!
//! Invariant: a fault in the file as a whole is an error and changes nothing, while a fault in
//! one server's or upstream's entry is kept with that entry and spoils no other.

pub mod edit;
mod environment;
mod error;
mod file;
mod key;
mod paths;
mod pattern;
mod rule;
mod secrets;
mod server;
mod settings;
mod upstream;
mod variables;

use indexmap::IndexMap;

pub use error::ConfigError;
pub use key::OwnerKey;
pub use paths::Paths;
pub use pattern::{Pattern, ValuePattern};
pub use rule::{Decision, Rule};
pub use secrets::Secrets;
pub use server::{Launch, ServerEntry};
pub use settings::{Flags, Limits, NameFormat, Settings};
pub use upstream::{Dialect, Endpoint, UpstreamEntry};
pub use variables::Variables;

use environment::Inheritance;
use file::ConfigFile;

#[derive(Debug)]
pub struct Config {
    pub paths: Paths,
    pub variables: Variables,
    pub settings: Settings,
    pub owner_key: OwnerKey,
    pub rules: Vec<Rule>,
    pub upstreams: IndexMap<String, UpstreamEntry>,
    /// Whether the one upstream is our choice or a flag's, rather than the file's.
    pub upstream_is_implied: bool,
    pub servers: IndexMap<String, ServerEntry>,
}

impl Config {
    pub fn load(paths: &Paths, flags: &Flags) -> Result<Self, ConfigError> {
        let variables = Variables::load(paths)?;
        let file = ConfigFile::read(paths)?;
        let settings = file.settings.overridden(&variables, flags)?;
        let owner_key = OwnerKey::find(settings.owner_key.as_deref(), &variables, paths)?;
        let upstream_is_implied = file.upstreams.is_empty() || settings.upstream.is_some();
        let written = match upstream_is_implied {
            true => [upstream::implied(&settings, &variables, &owner_key)].into(),
            false => file.upstreams,
        };
        let upstreams = upstream::resolve(written, &variables, &owner_key);
        let inheritance = Inheritance::new(&variables, &owner_key, upstreams.values());
        let servers = file.servers.into_iter().map(|(name, entry)| {
            (name, ServerEntry::resolve(entry, &paths.config, &variables, &inheritance))
        });
        let servers = servers.collect();
        let (paths, rules) = (paths.clone(), file.rules);
        Ok(Self {
            paths,
            variables,
            settings,
            owner_key,
            rules,
            upstreams,
            upstream_is_implied,
            servers,
        })
    }

    /// What happens to a call that no rule matches.
    pub fn default_decision(&self) -> Decision {
        match self.settings.features.auto_approve_tools {
            true => Decision::Allow,
            false => self.settings.permissions.default,
        }
    }
}
