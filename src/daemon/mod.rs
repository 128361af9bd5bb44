//! The state that all routes share.
//!
//! Invariant: a request reads one immutable [`Snapshot`] and never waits for a reload.

mod history;
mod problems;
mod reload;
mod sessions;
mod watch;

use std::{net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;

pub use history::typed_lines_file;
pub use reload::{Reload, SHORT_WAIT};
pub use sessions::{SESSION_LIFE, Sessions, TICKET_LIFE};
pub use watch::follow_files;

use crate::config::{Config, Flags};
use crate::hub::Hub;
use crate::logging;
use crate::memory::Memory;
use crate::store::Store;
use crate::supervisor::Starting;
use crate::telemetry::Telemetry;
use crate::toolbox::Toolbox;
use crate::upstream::Upstreams;

pub struct Daemon {
    pub toolbox: Arc<Toolbox>,
    pub hub: Arc<Hub>,
    pub memory: Arc<Memory>,
    pub sessions: Sessions,
    pub store: Arc<Store>,
    pub telemetry: Arc<Telemetry>,
    snapshot: ArcSwap<Snapshot>,
    /// What the command line overrides, at each reload too.
    flags: Flags,
    /// As it was at the start: a reload opens no sockets.
    first_listen: Vec<SocketAddr>,
    reloads: reload::Reloads,
}

pub struct Snapshot {
    pub config: Arc<Config>,
    pub upstreams: Arc<Upstreams>,
}

impl Daemon {
    pub fn start(config: Config, flags: Flags, store: Arc<Store>, starting: Starting) -> Arc<Self> {
        logging::set_debug(config.settings.features.debug_logging);
        let snapshot = Arc::new(Snapshot::of(config));
        let Snapshot { config, upstreams } = &*snapshot;
        let toolbox = Arc::new(Toolbox::start(config.clone(), store.clone(), starting));
        toolbox.meaning.reconfigure(config, upstreams);
        let daemon = Self {
            telemetry: Telemetry::start(config, &store),
            hub: Hub::new(toolbox.clone()),
            toolbox,
            memory: Memory::new(store.clone()),
            sessions: Sessions::default(),
            store,
            snapshot: snapshot.clone().into(),
            flags,
            first_listen: config.settings.listen.0.clone(),
            reloads: reload::Reloads::default(),
        };
        // A command that only looks must not prune.
        if starting == Starting::AsConfigured {
            daemon.retain_history(&config.settings.limits);
        }
        tokio::spawn(daemon.memory.clone().load());
        Arc::new(daemon)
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
}

impl Snapshot {
    fn of(config: Config) -> Self {
        Self { upstreams: Arc::new(Upstreams::new(&config)), config: Arc::new(config) }
    }
}
