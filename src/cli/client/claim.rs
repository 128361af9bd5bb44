//! Takes the store, which a command may hold for a moment, and a daemon before its socket is open.

use std::{sync::Arc, time::Duration};

use tokio::net::UnixStream;
use tokio::time::{Instant, sleep};

use super::POLL;
use crate::config::Paths;
use crate::store::{Store, StoreError};

/// For whoever has the store, but not the socket, to finish starting or stopping.
const PATIENCE: Duration = Duration::from_secs(10);

/// `None` if a daemon has it that answers on our socket.
pub async fn store(paths: &Paths) -> Result<Option<Arc<Store>>, StoreError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let in_use = match Store::open(paths) {
            Err(in_use @ StoreError::InUse(_)) => in_use,
            opened => return opened.map(Some),
        };
        // A daemon can be reached there whichever runtime folder it has.
        let is_served = UnixStream::connect(paths.state.join("toolmux.sock")).await.is_ok();
        if UnixStream::connect(&paths.socket).await.is_ok() {
            return Ok(None);
        }
        if is_served || Instant::now() > deadline {
            return Err(in_use);
        }
        sleep(POLL).await;
    }
}
