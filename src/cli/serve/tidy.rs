//! Gives memory back once work has ended. The allocator would keep it until more work came.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{api, daemon::Daemon};

/// Two of these outlast the time in which a finished run is kept for a retry.
const PAUSE: Duration = Duration::from_secs(8);

/// Sleeps for as long as nothing is asked.
pub async fn after_work(daemon: Arc<Daemon>) {
    loop {
        api::ACTIVITY.notified().await;
        // The first look finds everything in use, and the second what has not been since.
        for _ in 0..2 {
            sleep(PAUSE).await;
            daemon.memory.let_go();
            daemon.toolbox.results.let_go();
            free_pages();
        }
    }
}

pub fn free_pages() {
    mimalloc::collect(true);
}
