//! The state that all routes share, and reloading it.
//!
//! Invariant: a request reads one immutable [`Snapshot`] and never waits for a reload.

mod sessions;
mod watch;

use std::{sync::Arc, time::Duration};

use arc_swap::{ArcSwap, ArcSwapOption};
use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

pub use sessions::{SESSION_LIFE, Sessions, TICKET_LIFE};
pub use watch::follow_files;

use crate::config::{Config, ConfigError, Flags};
use crate::hub::Hub;
use crate::logging;
use crate::memory::Memory;
use crate::store::Store;
use crate::supervisor::{Changes, Phase, Restart, Starting};
use crate::sync::unblock;
use crate::telemetry::Telemetry;
use crate::toolbox::{Selection, Toolbox};
use crate::upstream::Upstreams;
use crate::wording::{visible, with_causes};

/// How long a reload, restart or refresh waits for servers before it answers.
pub const SHORT_WAIT: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub toolbox: Arc<Toolbox>,
    pub hub: Arc<Hub>,
    pub memory: Arc<Memory>,
    pub sessions: Sessions,
    pub store: Arc<Store>,
    pub telemetry: Arc<Telemetry>,
    snapshot: ArcSwap<Snapshot>,
    flags: Flags,
    reloading: Mutex<()>,
    reloaded: Notify,
    /// Why the files as they are now were not taken.
    reload_error: ArcSwapOption<String>,
}

pub struct Snapshot {
    pub config: Arc<Config>,
    pub upstreams: Arc<Upstreams>,
    /// Whether `listen` differs from the addresses that the daemon started with.
    listen_is_stale: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reload {
    /// Nobody asked, so only what has changed is touched, and a file that has gone is waited for.
    FilesChanged,
    Asked,
    AskedForAll,
}

impl Daemon {
    pub fn start(config: Config, flags: Flags, store: Arc<Store>, starting: Starting) -> Arc<Self> {
        logging::set_debug(config.settings.features.debug_logging);
        let snapshot = Snapshot {
            upstreams: Arc::new(Upstreams::new(&config)),
            config: Arc::new(config),
            listen_is_stale: false,
        };
        let memory = Memory::new(store.clone());
        let toolbox = Arc::new(Toolbox::start(snapshot.config.clone(), store.clone(), starting));
        toolbox.meaning.reconfigure(&snapshot.config, &snapshot.upstreams);
        if starting == Starting::AsConfigured {
            memory.retain(&snapshot.config.settings.limits);
            toolbox.results.retain(snapshot.config.settings.limits.history_days);
        }
        tokio::spawn(memory.clone().load());
        Arc::new(Self {
            telemetry: Telemetry::start(&snapshot.config, &store, &toolbox),
            hub: Hub::new(toolbox.clone()),
            toolbox,
            memory,
            sessions: Sessions::default(),
            store,
            snapshot: ArcSwap::from_pointee(snapshot),
            flags,
            reloading: Mutex::default(),
            reloaded: Notify::new(),
            reload_error: ArcSwapOption::empty(),
        })
    }

    pub async fn stop(&self) {
        self.hub.close();
        self.toolbox.supervisor.shutdown().await;
        self.toolbox.results.flush().await;
        self.telemetry.close().await;
        self.store.close().await;
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Reads the files again, and waits briefly for the servers that this starts.
    pub async fn reload(&self, kind: Reload) -> Result<Changes, ConfigError> {
        let changes = self.apply(kind).await?;
        let servers = self.toolbox.supervisor.servers();
        let deadline = Instant::now() + SHORT_WAIT;
        let started =
            changes.added.iter().chain(&changes.restarted).filter_map(|name| servers.get(name));
        let started = join_all(started.map(|server| server.settled(deadline)));
        tokio::join!(
            started,
            self.toolbox.settled_catalog(&Selection::ALL),
            self.list_tools_again(deadline)
        );
        Ok(changes)
    }

    /// If the files do not load, nothing changes.
    async fn apply(&self, kind: Reload) -> Result<Changes, ConfigError> {
        let _one_at_a_time = self.reloading.lock().await;
        let (old, flags) = (self.snapshot(), self.flags.clone());
        let current = old.config.clone();
        let loaded = unblock(move || {
            let config = Config::load(&current.paths, &flags)?;
            config
                .sources
                .check_against(&current.sources, kind != Reload::FilesChanged)
                .map(|()| config)
        });
        let config = Arc::new(loaded.await.inspect_err(|error| self.note_failure(error))?);
        self.reload_error.store(None);
        self.memory.retain(&config.settings.limits);
        self.toolbox.results.retain(config.settings.limits.history_days);
        self.telemetry.reconfigure(&config);
        logging::set_debug(config.settings.features.debug_logging);
        let listen_is_stale =
            old.listen_is_stale || config.settings.listen != old.config.settings.listen;
        let upstreams = Arc::new(Upstreams::new(&config));
        self.toolbox.meaning.reconfigure(&config, &upstreams);
        self.snapshot.store(Arc::new(Snapshot {
            upstreams,
            config: config.clone(),
            listen_is_stale,
        }));
        let restart = match kind {
            Reload::FilesChanged => Restart::Changed,
            Reload::Asked => Restart::ChangedOrDown,
            Reload::AskedForAll => Restart::All,
        };
        let changes = self.toolbox.reconfigure(&config, restart);
        if kind != Reload::FilesChanged || changes.are_any() {
            tracing::info!(added = ?changes.added, removed = ?changes.removed, restarted = ?changes.restarted, "reloaded");
        }
        let news = config
            .sources
            .warnings
            .iter()
            .filter(|warning| !old.config.sources.warnings.contains(warning));
        news.for_each(|warning| tracing::warn!("{}", visible(warning)));
        self.reloaded.notify_waiters();
        Ok(changes)
    }

    fn note_failure(&self, error: &ConfigError) {
        let error = Arc::new(with_causes(error));
        if self.reload_error.swap(Some(error.clone())) != Some(error.clone()) {
            tracing::error!("kept the last good configuration: {}", visible(&error));
        }
    }

    /// Lists every server's tools again, starting idle ones for that, and gives the errors by server.
    pub async fn refresh(&self) -> IndexMap<String, String> {
        let (servers, deadline) = (self.toolbox.supervisor.servers(), Instant::now() + SHORT_WAIT);
        let idle: Vec<_> = servers
            .values()
            .filter(|server| matches!(server.status().phase, Phase::Idle))
            .collect();
        idle.iter().for_each(|server| server.restart());
        tokio::join!(
            self.list_tools_again(deadline),
            join_all(idle.iter().map(|server| server.settled(deadline)))
        )
        .0
    }

    async fn list_tools_again(&self, deadline: Instant) -> IndexMap<String, String> {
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

    /// What is wrong with the files, so that they are not in force as they stand, or with the store.
    pub fn errors(&self) -> Vec<String> {
        let kept = self
            .reload_error
            .load_full()
            .map(|error| format!("{error} (the last good configuration is in use)"));
        kept.into_iter()
            .chain(self.snapshot().config.sources.faults().cloned())
            .chain(self.store.troubles())
            .collect()
    }

    /// What looks wrong in the configuration that is in force.
    pub fn warnings(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let mut warnings = snapshot.config.sources.warnings.clone();
        warnings.extend(snapshot.upstreams.iter().filter_map(|upstream| {
            Some(format!(
                "the upstream `{}` cannot be used: {}",
                upstream.name,
                upstream.origin().err()?
            ))
        }));
        for (name, profile) in &snapshot.config.profiles {
            let unknown = profile
                .servers
                .iter()
                .flatten()
                .filter(|server| !snapshot.config.servers.contains_key(*server));
            warnings.extend(unknown.map(|server| {
                format!("the profile `{name}` names a server `{server}`, which does not exist")
            }));
        }
        warnings.extend(self.toolbox.meaning.trouble());
        let unmatched = self.toolbox.catalog().unmatched_rules();
        warnings
            .extend(unmatched.iter().map(|glob| format!("the rule for `{glob}` matches no tool")));
        warnings.extend(
            snapshot
                .listen_is_stale
                .then(|| "`listen` has changed, which takes a restart".to_owned()),
        );
        warnings
    }
}
