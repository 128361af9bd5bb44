//! Keeps systemd informed. Without systemd, each of these does nothing.

use std::time::Duration;

use sd_notify::{NotifyState, notify, watchdog_enabled};

const TIME_TO_STOP_SERVERS: Duration = Duration::from_secs(10);

pub fn notify_ready() {
    let _ = notify(&[NotifyState::Ready]);
}

/// `drain` is how long requests get, which the unit's `TimeoutStopSec` cannot know.
pub fn notify_stopping(drain: Duration) {
    let micros = drain.saturating_add(TIME_TO_STOP_SERVERS).as_micros();
    let more = format!("EXTEND_TIMEOUT_USEC={micros}");
    let _ = notify(&[NotifyState::Stopping, NotifyState::Custom(&more)]);
}

/// Runs on the thread that serves, so it stops exactly when serving does.
pub async fn feed_watchdog() {
    let Some(limit) = watchdog_enabled() else { return };
    loop {
        let _ = notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 2).await;
    }
}
