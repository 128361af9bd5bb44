//! The state that all routes share, and reloading it.
//!
//! Invariant: a request reads one immutable [`Snapshot`] and never waits for a reload.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::config::{Config, ConfigError, Flags};
use crate::logging;
use crate::supervisor::Changes;
use crate::sync::unblock;
use crate::toolbox::Toolbox;
use crate::upstream::Upstreams;
use crate::wording::visible;

/// How long a reload, restart or refresh waits for servers before it answers.
pub const SHORT_WAIT: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub toolbox: Arc<Toolbox>,
    snapshot: ArcSwap<Snapshot>,
    flags: Flags,
    reloading: Mutex<()>,
}

pub struct Snapshot {
    pub config: Arc<Config>,
    pub upstreams: Upstreams,
}

pub struct Reloaded {
    pub changes: Changes,
    pub warnings: Vec<String>,
}

impl Snapshot {
    fn new(config: Config) -> Self {
        logging::set_debug(config.settings.features.debug_logging);
        Self { upstreams: Upstreams::new(&config), config: Arc::new(config) }
    }
}

impl Daemon {
    pub fn start(config: Config, flags: Flags) -> Arc<Self> {
        let snapshot = Snapshot::new(config);
        let toolbox = Arc::new(Toolbox::start(snapshot.config.clone()));
        Arc::new(Self {
            toolbox,
            snapshot: ArcSwap::from_pointee(snapshot),
            flags,
            reloading: Mutex::default(),
        })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Reads the files again. If they do not load, nothing changes.
    pub async fn reload(&self, restart_all: bool) -> Result<Reloaded, ConfigError> {
        let (changes, listen_changed) = {
            let _one_at_a_time = self.reloading.lock().await;
            let (old, flags) = (self.snapshot().config.clone(), self.flags.clone());
            let paths = old.paths.clone();
            let new = Arc::new(Snapshot::new(unblock(move || Config::load(&paths, &flags)).await?));
            self.snapshot.store(new.clone());
            (
                self.toolbox.reconfigure(&new.config, restart_all),
                new.config.settings.listen != old.settings.listen,
            )
        };
        let (_, mut warnings) =
            tokio::join!(self.refresh(), self.warnings(Instant::now() + SHORT_WAIT));
        warnings.extend(
            listen_changed.then(|| "`listen` has changed, which takes a restart".to_owned()),
        );
        warnings.iter().for_each(|warning| tracing::warn!("{}", visible(warning)));
        Ok(Reloaded { changes, warnings })
    }

    /// Lists every ready server's tools again, and gives the errors by server.
    pub async fn refresh(&self) -> IndexMap<String, String> {
        let deadline = Instant::now() + SHORT_WAIT;
        let servers = self.toolbox.supervisor.servers();
        let refreshes = servers.values().map(|server| async move {
            // A task, so that a slow list still lands after we have answered.
            let listing = tokio::spawn({
                let server = server.clone();
                async move { server.refresh().await }
            });
            let error = match timeout_at(deadline, listing).await {
                Ok(listed) => listed.ok()?.err()?.to_string(),
                Err(_) => "It has not answered yet; its list is taken when it does.".to_owned(),
            };
            Some((server.name.clone(), error))
        });
        join_all(refreshes).await.into_iter().flatten().collect()
    }

    /// What looks wrong in the configuration, once the servers have started or `deadline` has come.
    pub async fn warnings(&self, deadline: Instant) -> Vec<String> {
        let servers = self.toolbox.supervisor.servers();
        join_all(servers.values().map(|server| server.settled(deadline))).await;
        let snapshot = self.snapshot();
        let upstreams = snapshot.upstreams.iter().filter_map(|upstream| {
            Some(format!(
                "the upstream `{}` cannot be used: {}",
                upstream.name,
                upstream.origin().err()?
            ))
        });
        let rules = self.toolbox.catalog().unmatched_rules();
        upstreams
            .chain(rules.iter().map(|glob| format!("the rule for `{glob}` matches no tool")))
            .collect()
    }
}
