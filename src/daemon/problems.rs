//! What the owner should know is wrong, as `toolmux list` and the dashboard show it.

use super::Daemon;
use crate::config::Config;
use crate::upstream::Upstreams;

impl Daemon {
    /// Why files are not in force as they stand.
    pub fn config_errors(&self) -> Vec<String> {
        let kept = self.reloads.last_error();
        let kept = kept.map(|error| format!("{error} (the last good configuration is in use)"));
        kept.into_iter().chain(self.snapshot().config.sources.faults().cloned()).collect()
    }

    /// What looks wrong in the configuration that is in force.
    pub fn warnings(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let config = &snapshot.config;
        let mut warnings = config.sources.warnings.clone();
        warnings.extend(unusable_upstreams(&snapshot.upstreams));
        warnings.extend(unknown_servers_in_profiles(config));
        warnings.extend(self.toolbox.meaning.trouble());
        for glob in self.toolbox.catalog().unmatched_rules() {
            warnings.push(format!("the rule for `{glob}` matches no tool"));
        }
        if config.settings.listen.0 != self.first_listen {
            warnings.push("`listen` has changed, which takes a restart".into());
        }
        warnings
    }
}

fn unusable_upstreams(upstreams: &Upstreams) -> impl Iterator<Item = String> {
    upstreams.iter().filter_map(|upstream| {
        let fault = upstream.origin().err()?;
        Some(format!("the upstream `{}` cannot be used: {fault}", upstream.name))
    })
}

fn unknown_servers_in_profiles(config: &Config) -> impl Iterator<Item = String> {
    config.profiles.iter().flat_map(|(name, profile)| {
        let named = profile.servers.iter().flatten();
        named.filter(|server| !config.servers.contains_key(*server)).map(move |server| {
            format!("the profile `{name}` names a server `{server}`, which does not exist")
        })
    })
}
