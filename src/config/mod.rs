//! Turns the user's files, variables and flags into one checked, immutable [`Config`].
//!
//! Invariant: a fault in `config.toml` as a whole is an error and changes nothing, while a fault
//! in one server's or upstream's entry is kept with that entry and spoils no other.

mod concealed;
mod document;
pub mod edit;
mod env_file;
mod environment;
mod error;
mod file;
pub mod foreign;
mod key;
pub mod links;
mod own_files;
mod paths;
mod pattern;
mod profile;
mod program;
mod reader;
mod remote;
mod rule;
mod sandbox;
mod secrets;
mod server;
mod settings;
mod sources;
mod trust;
mod upstream;
mod variables;

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;

pub use concealed::Concealed;
pub use environment::is_base as is_base_variable;
pub use error::ConfigError;
pub use file::schema;
pub use key::{OwnerKey, generate_key, random_token};
pub use own_files::OwnFiles;
pub use paths::Paths;
pub use pattern::{Pattern, ValuePattern};
pub use profile::{Approver, Profile};
pub use program::interpreter_of;
pub use remote::{OAuthSettings, Remote};
pub use rule::{Decision, Rule};
pub use sandbox::Sandbox;
pub use secrets::{Secrets, sounds_secret};
pub use server::{Launch, ServerEntry};
pub use settings::{Flags, Limits, NameFormat, Settings, ToolSearch};
pub use sources::{FileState, Scope, Source, Sources, scope_file};
pub use trust::Trust;
pub use upstream::{Endpoint, UpstreamEntry};
pub use variables::Variables;

use environment::Inheritance;
use file::ConfigFile;
use sources::Gatherer;

#[derive(Debug)]
pub struct Config {
    pub paths: Paths,
    pub variables: Variables,
    pub settings: Settings,
    pub owner_key: OwnerKey,
    pub rules: Vec<Rule>,
    pub profiles: IndexMap<String, Profile>,
    pub upstreams: IndexMap<String, UpstreamEntry>,
    /// Whether the one upstream is our choice or a flag's, rather than the file's.
    pub upstream_is_implied: bool,
    pub servers: IndexMap<String, ServerEntry>,
    pub sources: Sources,
    pub own_files: OwnFiles,
    pub concealed: Concealed,
}

impl Config {
    pub fn load(paths: &Paths, flags: &Flags) -> Result<Self, ConfigError> {
        let variables = Variables::load(paths)?;
        let mut file = ConfigFile::read(paths)?;
        let settings = file.settings.overridden(&variables, flags)?;
        let owner_key = OwnerKey::find(settings.owner_key.as_deref(), &variables, paths)?;
        let upstream_is_implied = file.upstreams.is_empty() || settings.upstream.is_some();
        let written = match upstream_is_implied {
            true => [upstream::implied(&settings, &variables, &owner_key)].into(),
            false => std::mem::take(&mut file.upstreams),
        };
        let upstreams = upstream::resolve(written, &variables, &owner_key, paths.config_dir());

        let inheritance = Inheritance::new(&variables, &owner_key, upstreams.values());
        let context = server::Context {
            variables: &variables,
            inheritance,
            owner_key: &owner_key,
            lazy: settings.lazy,
            idle_secs: settings.idle_secs,
        };
        let (rules, profiles) =
            (std::mem::take(&mut file.rules), std::mem::take(&mut file.profiles));
        let (mut servers, sources) = gather_servers(file, paths, &context)?;
        let own_files = OwnFiles::find(paths, &sources, &variables);
        let launches = servers.values_mut().filter_map(|entry| entry.launch.as_mut().ok());
        for launch in launches {
            let launch = Arc::get_mut(launch).expect("nobody else has seen the entry yet");
            launch.sandbox.iter_mut().for_each(|sandbox| sandbox.own_files = own_files.clone());
        }
        let concealed = Concealed::new(&owner_key, upstreams.values());
        let paths = paths.clone();
        Ok(Self {
            paths,
            variables,
            settings,
            owner_key,
            rules,
            profiles,
            upstreams,
            upstream_is_implied,
            servers,
            sources,
            own_files,
            concealed,
        })
    }

    /// The key alone. It is still to be had while a bad edit keeps the rest from loading.
    pub fn find_owner_key(paths: &Paths) -> Result<OwnerKey, ConfigError> {
        let variables = Variables::load(paths)?;
        let file = ConfigFile::read(paths).or_else(|error| {
            let may_set_key =
                paths::read_optional(&paths.config)?.is_none_or(|text| text.contains("owner_key"));
            if may_set_key { Err(error) } else { ConfigFile::parse(&paths.config, "") }
        })?;
        OwnerKey::find(
            file.settings.overridden(&variables, &Flags::default())?.owner_key.as_deref(),
            &variables,
            paths,
        )
    }

    /// What happens to a call that no rule matches.
    pub fn default_decision(&self) -> Decision {
        match self.settings.features.auto_approve_tools {
            true => Decision::Allow,
            false => self.settings.permissions.default,
        }
    }

    /// The variables of this process that the configuration depends on, and that a service,
    /// which does not get them, would not find in the `env` file either.
    pub fn variables_a_service_lacks(&self) -> BTreeMap<&str, &str> {
        let matters = |name: &str| {
            self.variables.was_used(name)
                || environment::is_tooling(name)
                || settings::is_setting(name)
        };
        let lacking = self.variables.not_on_file();
        lacking.filter(|(name, _)| matters(name) && !environment::is_session(name)).collect()
    }
}

fn gather_servers(
    file: ConfigFile,
    paths: &Paths,
    context: &server::Context,
) -> Result<(IndexMap<String, ServerEntry>, Sources), ConfigError> {
    let trust = Trust::load(paths)?;
    let mut gatherer =
        Gatherer { paths, context, trust, sources: Sources::default(), servers: IndexMap::new() };
    for (path, is_blank) in [
        (paths.config.clone(), file.is_blank),
        (paths.env_file(), context.variables.file_is_blank()),
    ] {
        gatherer
            .sources
            .files
            .insert(path, if is_blank { FileState::Absent } else { FileState::Read });
    }
    file.include.iter().try_for_each(|path| gatherer.include(path))?;
    gatherer.scope(paths.config_dir(), Scope::User);
    gatherer.settings(file.servers);
    if let Some(project) = paths.project.as_ref().filter(|project| *project != paths.config_dir()) {
        gatherer.scope(project, Scope::Local);
    }
    for (name, entry) in &mut gatherer.servers {
        entry.enabled &= !file.disabled_servers.contains(name);
    }
    Ok((gatherer.servers, gatherer.sources))
}
