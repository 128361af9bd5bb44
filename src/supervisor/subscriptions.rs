//! Keeps a server subscribed to the resources that any client wants to hear about, across restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::watch;

use super::Server;
use crate::backoff::Backoff;
use crate::json::{Object, Raw};
use crate::mcp::Session;

const LISTEN_AGAIN: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };

/// By URI, how many clients want it.
pub(super) type Wanted = watch::Sender<BTreeMap<String, usize>>;

/// A resource has changed.
#[derive(Clone)]
pub struct Update {
    pub server: String,
    pub uri: String,
}

/// One client's interest in one resource, for as long as it is held.
pub struct Subscription {
    pub server: Arc<Server>,
    pub uri: String,
}

impl Subscription {
    pub fn new(server: Arc<Server>, uri: String) -> Self {
        server.subscribed.send_modify(|wanted| *wanted.entry(uri.clone()).or_default() += 1);
        server.wake();
        Self { server, uri }
    }

    /// A server may also report a change of something below what was asked for.
    pub fn covers(&self, update: &Update) -> bool {
        let is_at_or_below =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || self.uri.ends_with('/');
        self.server.name == update.server
            && update.uri.strip_prefix(&self.uri).is_some_and(is_at_or_below)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.server.subscribed.send_modify(|wanted| {
            wanted.entry(self.uri.clone()).and_modify(|clients| *clients -= 1);
            wanted.retain(|_, clients| *clients > 0);
        });
    }
}

pub(super) async fn maintain(server: &Server, session: &Session) -> Infallible {
    let (mut changes, mut subscribed, mut failures) =
        (server.subscribed.subscribe(), BTreeSet::new(), 0);
    loop {
        let wanted: BTreeSet<_> = changes.borrow_and_update().keys().cloned().collect();
        let listening = async {
            match session.listen(&wanted) {
                Some(reply) => drop(reply.await),
                None => std::future::pending().await,
            }
            tokio::time::sleep(LISTEN_AGAIN.delay(failures)).await;
        };
        for uri in wanted.symmetric_difference(&subscribed).filter(|_| !session.is_modern()) {
            let method =
                if wanted.contains(uri) { "resources/subscribe" } else { "resources/unsubscribe" };
            drop(session.request(method, Object::of([("uri", Raw::of(uri))])));
        }
        let is_changed = |now: &BTreeMap<String, usize>| !now.keys().eq(&wanted);
        failures = tokio::select! {
            () = listening => failures + 1,
            _ = changes.wait_for(is_changed) => 0,
        };
        subscribed = wanted;
    }
}
