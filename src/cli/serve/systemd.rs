//! Keeps systemd informed. Without systemd, each of these does nothing.

use sd_notify::{NotifyState, notify, watchdog_enabled};

pub fn notify_ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub fn notify_stopping() {
    let _ = notify(&[NotifyState::Stopping]);
}

/// Runs on the thread that serves, so it stops exactly when serving does.
pub async fn feed_watchdog() {
    let Some(limit) = watchdog_enabled() else { return };
    loop {
        let _ = notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 2).await;
    }
}
