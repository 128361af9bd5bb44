//! One session with one remote server, and how it is ended.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Shared;
use crate::config::{Launch, Remote};
use crate::mcp::Peer;
use crate::mcp::http::{Authorized, Endpoint, Link};
use crate::net::{Client, Via};
use crate::oauth::{Account, Tokens};

/// An event stream may be silent for ever, and calls have a timeout of their own.
const LONGEST_SILENCE: Duration = Duration::from_secs(365 * 86_400);

pub struct Connection {
    pub peer: Arc<Peer>,
    pub link: Arc<Link>,
    _carrier: AbortOnDropHandle<()>,
    launch: Arc<Launch>,
    shared: Arc<Shared>,
}

impl Connection {
    pub fn open(
        name: &str,
        remote: &Remote,
        launch: &Arc<Launch>,
        peer: Arc<Peer>,
        shared: &Arc<Shared>,
    ) -> Result<Self, String> {
        let client = Client::new(&remote.url, LONGEST_SILENCE, &|name| {
            launch.env.get(name).map(String::as_str)
        })?;
        let mut headers = remote.headers.clone();
        Via::default().stamp(&mut headers);
        let endpoint = Endpoint { client, url: remote.url.clone(), headers };

        let tokens = Account::of(name, launch, &shared.paths.state).map(Tokens::new);
        let link = Link::new(Authorized { endpoint, tokens }, peer.clone(), remote.is_old_sse);
        let carrier = AbortOnDropHandle::new(tokio::spawn(link.clone().run().in_current_span()));
        Ok(Self { peer, link, _carrier: carrier, launch: launch.clone(), shared: shared.clone() })
    }

    /// Each request has a connection of its own, so those under way may still get their answers.
    pub fn abandon(self, how: &str) -> String {
        self.shared.tasks.clone().spawn(self.retire());
        how.into()
    }

    pub async fn retire(self) {
        let _ = timeout(self.launch.timeout, self.peer.calls_ended(self.peer.mark())).await;
        self.peer.close("was disconnected", 0);
        self.link.close().await;
    }
}
