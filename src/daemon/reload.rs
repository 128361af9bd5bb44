//! Reads the files again, and has the servers list their tools again.
//!
//! Invariant: files that do not load change nothing.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

use super::{Daemon, Snapshot};
use crate::config::{Config, ConfigError};
use crate::logging;
use crate::supervisor::{Changes, Phase, Restart, Server};
use crate::sync::unblock;
use crate::toolbox::Selection;
use crate::wording::{visible, with_causes};

/// How long a reload, restart or refresh waits for servers before it answers.
pub const SHORT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Reload {
    /// Nobody asked, so only what has changed is touched, and a file that has gone is waited for.
    FilesChanged,
    Asked,
    AskedForAll,
}

#[derive(Default)]
pub(super) struct Reloads {
    one_at_a_time: Mutex<()>,
    pub done: Notify,
    last_error: ArcSwapOption<String>,
}

impl Daemon {
    /// Reads the files again, and waits briefly for the servers that this starts.
    pub async fn reload(&self, kind: Reload) -> Result<Changes, ConfigError> {
        let changes = self.take_files(kind).await?;
        let (servers, deadline) = (self.toolbox.supervisor.servers(), Instant::now() + SHORT_WAIT);
        let started = changes.added.iter().chain(&changes.restarted);
        let started = started.filter_map(|name| servers.get(name));
        tokio::join!(
            join_all(started.map(|server| server.settled(deadline))),
            self.toolbox.settled_catalog(&Selection::ALL),
            self.list_tools_again(deadline)
        );
        Ok(changes)
    }

    /// Lists every server's tools again, starting idle ones for that, and gives the errors by server.
    pub async fn refresh(&self) -> IndexMap<String, String> {
        let (servers, deadline) = (self.toolbox.supervisor.servers(), Instant::now() + SHORT_WAIT);
        let is_idle = |server: &&Arc<Server>| matches!(server.status().phase, Phase::Idle);
        let idle: Vec<_> = servers.values().filter(is_idle).collect();
        idle.iter().for_each(|server| server.restart());
        let started = join_all(idle.iter().map(|server| server.settled(deadline)));
        let (errors, _) = tokio::join!(self.list_tools_again(deadline), started);
        errors
    }

    /// Puts the files in force, without waiting for any server.
    pub(super) async fn take_files(&self, kind: Reload) -> Result<Changes, ConfigError> {
        let _turn = self.reloads.one_at_a_time.lock().await;
        let old = self.snapshot().config.clone();
        let loaded = self.load(old.clone(), kind).await;
        self.reloads.note_outcome(loaded.as_ref().err());
        let snapshot = Arc::new(Snapshot::of(loaded?));
        let changes = self.switch_to(&snapshot, kind);

        if kind != Reload::FilesChanged || changes.are_any() {
            let Changes { added, removed, restarted, .. } = &changes;
            tracing::info!(?added, ?removed, ?restarted, "reloaded");
        }
        for warning in &snapshot.config.sources.warnings {
            if !old.sources.warnings.contains(warning) {
                tracing::warn!("{}", visible(warning));
            }
        }
        self.reloads.done.notify_waiters();
        Ok(changes)
    }

    async fn load(&self, old: Arc<Config>, kind: Reload) -> Result<Config, ConfigError> {
        let (flags, files_may_go) = (self.flags.clone(), kind != Reload::FilesChanged);
        unblock(move || {
            let config = Config::load(&old.paths, &flags)?;
            config.sources.check_against(&old.sources, files_may_go)?;
            Ok(config)
        })
        .await
    }

    fn switch_to(&self, snapshot: &Arc<Snapshot>, kind: Reload) -> Changes {
        let Snapshot { config, upstreams } = &**snapshot;
        logging::set_debug(config.settings.features.debug_logging);
        self.retain_history(&config.settings.limits);
        self.telemetry.reconfigure(config);
        self.toolbox.meaning.reconfigure(config, upstreams);
        self.snapshot.store(snapshot.clone());
        let restart = match kind {
            Reload::FilesChanged => Restart::Changed,
            Reload::Asked => Restart::ChangedOrDown,
            Reload::AskedForAll => Restart::All,
        };
        self.toolbox.reconfigure(config, restart)
    }

    async fn list_tools_again(&self, deadline: Instant) -> IndexMap<String, String> {
        let servers = self.toolbox.supervisor.servers();
        let errors = servers.values().map(|server| async move {
            Some((server.name.clone(), listing_error(server.clone(), deadline).await?))
        });
        join_all(errors).await.into_iter().flatten().collect()
    }
}

async fn listing_error(server: Arc<Server>, deadline: Instant) -> Option<String> {
    // A task, so that a slow list still lands after we have answered.
    let listing = tokio::spawn(async move { server.refresh().await });
    match timeout_at(deadline, listing).await {
        Ok(listed) => Some(listed.ok()?.err()?.to_string()),
        Err(_) => Some("It has not answered yet; its list is taken when it does.".into()),
    }
}

impl Reloads {
    /// Why the files as they are now were not taken.
    pub fn last_error(&self) -> Option<Arc<String>> {
        self.last_error.load_full()
    }

    /// Logs an error once, however often the same broken file is saved.
    fn note_outcome(&self, error: Option<&ConfigError>) {
        let error = error.map(|error| Arc::new(with_causes(error)));
        if self.last_error.swap(error.clone()) != error
            && let Some(error) = error
        {
            tracing::error!("kept the last good configuration: {}", visible(&error));
        }
    }
}
