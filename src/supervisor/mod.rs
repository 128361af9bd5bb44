//! Keeps the configured servers running.
//!
//! Invariant: only this module spawns servers. One task owns each child, and no server's trouble
//! reaches another.

mod family;
mod health;
mod lifecycle;
mod log;
mod process;
pub mod reaper;
mod restart;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use serde::Serialize;
use tokio_util::task::TaskTracker;
use utoipa::ToSchema;

pub use server::{CallError, Phase, Server, Status};

use crate::config::ServerEntry;
use reaper::Reaper;

pub type Servers = IndexMap<String, Arc<Server>>;

pub struct Supervisor {
    servers: ArcSwap<Servers>,
    shared: Arc<Shared>,
}

/// Needed to call a tool. There is one for each supervisor, and the toolbox keeps it.
pub struct DispatchKey(());

/// What every server's task has in common.
#[derive(Default)]
struct Shared {
    reaper: Reaper,
    tasks: TaskTracker,
    generation: AtomicU64,
}

impl Shared {
    fn tools_changed(&self) {
        self.generation.fetch_add(1, Ordering::Release);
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

impl Supervisor {
    pub fn new() -> (Self, DispatchKey) {
        (Self { servers: ArcSwap::default(), shared: Arc::default() }, DispatchKey(()))
    }

    pub fn servers(&self) -> Arc<Servers> {
        self.servers.load_full()
    }

    /// Grows whenever a server comes or goes or its tools change.
    pub fn generation(&self) -> u64 {
        self.shared.generation.load(Ordering::Acquire)
    }

    /// Makes the running servers those of `entries`, without waiting for any of them.
    pub fn reconcile(&self, entries: &IndexMap<String, ServerEntry>, restart_all: bool) -> Changes {
        let mut old = Servers::clone(&self.servers.load());
        let mut changes = Changes::default();
        let servers = entries.iter().map(|(name, entry)| {
            let (server, list) = match old.shift_remove(name) {
                None => {
                    (Server::start(name, entry.clone(), self.shared.clone()), &mut changes.added)
                }
                Some(server)
                    if server.status().entry != *entry
                        || entry.enabled && (restart_all || server.status().is_down()) =>
                {
                    server.restart_as(entry.clone());
                    (server, &mut changes.restarted)
                }
                Some(server) => (server, &mut changes.unchanged),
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

    /// Whether the process is a server, or was started by one.
    pub fn started(&self, pid: i32) -> bool {
        self.shared.reaper.family().includes(pid)
    }

    /// Stops every server once its calls have ended, and waits until they are gone.
    pub async fn shutdown(&self) {
        self.reconcile(&IndexMap::new(), false);
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.reaper.dismiss();
    }
}
