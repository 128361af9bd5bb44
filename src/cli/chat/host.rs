//! Sees to it that a daemon answers on the control socket, if need be from this process.
//!
//! Such a daemon has the store and the socket but no address, so grants, memory and the audit log
//! work as ever, and so do the commands in another terminal.

use std::sync::Arc;

use anyhow::Result;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::until_interrupted;
use crate::cli::client::claim;
use crate::cli::output::{tell_error, warn, with_progress};
use crate::cli::serve::{Claim, bind_control};
use crate::cli::service;
use crate::config::{Config, Paths};
use crate::daemon::Daemon;
use crate::store::Store;
use crate::supervisor::Starting;

pub struct Host {
    paths: Paths,
    own: Option<Own>,
}

struct Own {
    daemon: Arc<Daemon>,
    serving: AbortOnDropHandle<()>,
    stop: CancellationToken,
    claim: Claim,
}

impl Host {
    pub fn new(paths: &Paths) -> Self {
        Self { paths: paths.clone(), own: None }
    }

    pub fn is_hosting(&self) -> bool {
        self.own.is_some()
    }

    /// Called before each turn, because the daemon of the last one may have gone.
    pub async fn ensure(&mut self) -> Result<()> {
        if self.own.is_none()
            && UnixStream::connect(&self.paths.socket).await.is_err()
            && let Some(store) = claim::store(&self.paths).await?
        {
            self.own = Some(Own::start(&self.paths, store)?);
        }
        Ok(())
    }

    /// Lets the requests of other commands finish first.
    pub async fn close(self) {
        let Some(Own { daemon, serving, stop, claim }) = self.own else { return };
        drop(claim);
        stop.cancel();
        let longest = daemon.snapshot().config.settings.limits.shutdown_secs.duration();
        let stopping = async {
            let _ = until_interrupted(async { Ok(timeout(longest, serving).await) }).await;
            daemon.store.troubles().iter().for_each(|trouble| tell_error(trouble));
            daemon.stop().await;
        };
        with_progress("stopping", stopping).await;
    }
}

impl Own {
    fn start(paths: &Paths, store: Arc<Store>) -> Result<Self> {
        let flags = service::flags(paths);
        let config = Config::load(paths, &flags)?;
        let (listener, claim) = bind_control(&paths.socket)?;
        let sources = &config.sources;
        sources.faults().for_each(|fault| tell_error(fault));
        sources.warnings.iter().for_each(|warning| warn(warning));
        let daemon = Daemon::start(config, flags, store, Starting::AsConfigured);
        let stop = CancellationToken::new();
        let serving = tokio::spawn(listener.serve(daemon.clone(), Vec::new(), stop.clone()));
        Ok(Self { daemon, serving: AbortOnDropHandle::new(serving), stop, claim })
    }
}
