//! Every server's tools under one set of names, and the one door through which they are called.
//!
//! Invariant: a tool runs only for a [`Permit`], and only the door makes one.

mod approvals;
mod arguments;
mod asking;
mod audit;
mod catalog;
mod check;
mod deferred;
mod door;
mod entry;
mod finding;
mod grants;
mod matching;
mod names;
mod paths;
mod protected;
mod recent;
mod resources;
mod rules;
mod schema;
mod selection;
mod shelf;
mod spellings;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use tokio::time::Instant;

pub use approvals::{Answer, Approval, Approvals, Elicitation, Form};
pub use arguments::argument_lines;
pub use catalog::Catalog;
pub use deferred::{CALL_TOOL, DEFERRED_BYTES, SEARCH_TOOL, wrapped_call};
pub use door::{Admission, Caller, Denial, Hold, Permit, Petition, WAITING};
pub use entry::Entry;
pub use finding::Notation;
pub use names::assign as assign_names;
pub use resources::Kind;
pub use selection::Selection;
pub use shelf::{MOST_TOOLS, Shelf};
pub use spellings::Unresolved;

use crate::config::Config;
use crate::results::Results;
use crate::search::Meaning;
use crate::store::Store;
use crate::supervisor::{Changes, DispatchKey, Restart, Starting, Supervisor};

/// How long a request waits for a server whose tools are not known yet.
const WAIT_FOR_TOOLS: Duration = Duration::from_secs(5);
/// A server that has been starting for longer is downloading itself, and nobody waits for it.
const ORDINARY_START: Duration = Duration::from_secs(15);

pub struct Toolbox {
    pub supervisor: Supervisor,
    pub approvals: Approvals,
    pub results: Arc<Results>,
    pub meaning: Meaning,
    store: Arc<Store>,
    dispatch_key: DispatchKey,
    config: ArcSwap<Config>,
    catalog: ArcSwap<Catalog>,
}

impl Toolbox {
    /// Starts the servers, without waiting for them.
    pub fn start(config: Arc<Config>, store: Arc<Store>, starting: Starting) -> Self {
        let (supervisor, dispatch_key) = Supervisor::new(&config.paths, starting);
        supervisor.reconcile(&config.servers, Restart::Changed);
        let catalog = ArcSwap::from_pointee(Catalog::build(config.clone(), &supervisor, None));
        Self {
            supervisor,
            approvals: Approvals::default(),
            results: Results::new(&config.paths.state),
            meaning: Meaning::default(),
            store,
            dispatch_key,
            config: config.into(),
            catalog,
        }
    }

    pub fn reconfigure(&self, config: &Arc<Config>, restart: Restart) -> Changes {
        self.config.store(config.clone());
        let changes = self.supervisor.reconcile(&config.servers, restart);
        self.approvals.reconsider();
        changes
    }

    /// The tools as they are now. It is rebuilt by the first reader after a change.
    pub fn catalog(&self) -> Arc<Catalog> {
        let catalog = self.catalog.load_full();
        if catalog.generation == self.supervisor.generation() {
            return catalog;
        }
        let catalog =
            Arc::new(Catalog::build(self.config.load_full(), &self.supervisor, Some(&catalog)));
        self.catalog.store(catalog.clone());
        catalog
    }

    /// The catalog, after a short wait for chosen servers that are about to list their tools.
    pub async fn settled_catalog(&self, selection: &Selection) -> Arc<Catalog> {
        let catalog = self.catalog();
        if catalog.unlisted(selection).next().is_none() {
            return catalog;
        }
        let waits = catalog.unlisted(selection).map(|server| {
            server.settled(
                (Instant::now() + WAIT_FOR_TOOLS).min(server.status().ordered_at + ORDINARY_START),
            )
        });
        join_all(waits).await;
        self.catalog()
    }
}
