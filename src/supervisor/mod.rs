//! Keeps the configured servers running.
//!
//! Invariant: only this module spawns servers. One task owns each child, and no server's trouble
//! reaches another.

mod cache;
pub mod descriptors;
mod family;
mod health;
mod instance;
mod lifecycle;
mod log;
mod process;
pub mod reaper;
mod remote;
mod restart;
pub mod sandbox;
mod server;
mod status;
mod subscriptions;

use std::sync::Arc;

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use serde::Serialize;
use tokio::sync::{broadcast, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use utoipa::ToSchema;

pub use family::{MARK, memory_by_group};
pub use server::{CallError, Server};
pub use status::{Phase, Status};

pub use subscriptions::{Subscription, Update};

use crate::config::{Paths, ServerEntry};
use cache::ToolCache;
use reaper::Reaper;

pub type Servers = IndexMap<String, Arc<Server>>;

pub struct Supervisor {
    servers: ArcSwap<Servers>,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Starting {
    AsConfigured,
    /// For a command that looks at the servers while no daemon runs.
    OnlyWhenAsked,
}

/// Which of the servers that stay a reload starts again.
#[derive(Clone, Copy, PartialEq)]
pub enum Restart {
    Changed,
    ChangedOrDown,
    All,
}

/// Needed to call a tool. There is one for each supervisor, and the toolbox keeps it.
pub struct DispatchKey(());

/// What every server's task has in common.
struct Shared {
    starting: Starting,
    paths: Paths,
    cache: ToolCache,
    reaper: Reaper,
    tasks: TaskTracker,
    stopping: CancellationToken,
    /// Counts the changes to what the servers offer.
    generation: watch::Sender<u64>,
    updates: broadcast::Sender<Update>,
}

impl Shared {
    fn tools_changed(&self) {
        self.generation.send_modify(|generation| *generation += 1);
    }
}

/// What a reload did, by server name.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Changed, or started again because they had failed or because all were asked for.
    pub restarted: Vec<String>,
    pub unchanged: Vec<String>,
}

impl Changes {
    pub fn are_any(&self) -> bool {
        [&self.added, &self.removed, &self.restarted].iter().any(|names| !names.is_empty())
    }
}

impl Supervisor {
    pub fn new(paths: &Paths, starting: Starting) -> (Self, DispatchKey) {
        let (cache, reaper) = (ToolCache(paths.state.join("tool-cache")), Reaper::default());
        let shared = Shared {
            starting,
            paths: paths.clone(),
            cache,
            reaper,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            generation: watch::Sender::new(0),
            updates: broadcast::Sender::new(256),
        };
        (Self { servers: ArcSwap::default(), shared: Arc::new(shared) }, DispatchKey(()))
    }

    pub fn servers(&self) -> Arc<Servers> {
        self.servers.load_full()
    }

    /// Grows whenever a server comes or goes or its tools change.
    pub fn generation(&self) -> u64 {
        *self.shared.generation.borrow()
    }

    pub fn watch(&self) -> (watch::Receiver<u64>, broadcast::Receiver<Update>) {
        (self.shared.generation.subscribe(), self.shared.updates.subscribe())
    }

    /// Makes the running servers those of `entries`, without waiting for any of them.
    pub fn reconcile(&self, entries: &IndexMap<String, ServerEntry>, restart: Restart) -> Changes {
        let mut old = Servers::clone(&self.servers.load());
        let mut changes = Changes::default();
        let servers = entries.iter().map(|(name, entry)| {
            let (server, list) = match old.shift_remove(name) {
                None => {
                    (Server::start(name, entry.clone(), self.shared.clone()), &mut changes.added)
                }
                Some(server) => match server.reconcile(entry, restart) {
                    true => (server, &mut changes.restarted),
                    false => (server, &mut changes.unchanged),
                },
            };
            list.push(name.clone());
            (name.clone(), server)
        });
        self.servers.store(Arc::new(servers.collect()));
        for (name, server) in old {
            server.stop();
            changes.removed.push(name);
        }
        self.shared.tools_changed();
        changes
    }

    /// Whether the process is a server, was started by one, or can no longer be looked at.
    pub fn started(&self, pid: i32) -> bool {
        self.shared.reaper.family().includes(pid)
    }

    /// Stops every server once its calls have ended, and waits until they are gone.
    pub async fn shutdown(&self) {
        self.reconcile(&IndexMap::new(), Restart::Changed);
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.reaper.dismiss();
    }
}
