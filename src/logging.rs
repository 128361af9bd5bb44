//! Sets up the log: standard error, in a form that suits a terminal or the journal.

use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer, filter::filter_fn, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

static DEBUG: AtomicBool = AtomicBool::new(false);

pub fn init() {
    let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = fmt::layer()
        .with_writer(stderr)
        .with_ansi(colour)
        .with_target(false)
        .log_internal_errors(false);
    // The journal stamps each line itself.
    let lines = if std::env::var_os("JOURNAL_STREAM").is_some() {
        lines.without_time().boxed()
    } else {
        lines.boxed()
    };
    tracing_subscriber::registry().with(filter_fn(is_wanted)).with(lines).init();
}

pub fn set_debug(on: bool) {
    if DEBUG.swap(on, Ordering::Relaxed) != on {
        tracing::callsite::rebuild_interest_cache();
    }
}

/// Libraries do not mask secrets, so only their warnings pass.
fn is_wanted(line: &Metadata) -> bool {
    let ours = if DEBUG.load(Ordering::Relaxed) { Level::DEBUG } else { Level::INFO };
    *line.level() <= if line.target().starts_with("toolmux") { ours } else { Level::WARN }
}
