//! Sets up the log: standard error, in a form that suits a terminal or the journal.
//!
//! Invariant: an event is one line, whatever it quotes.

use std::fmt::{self, Write};
use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::trace;
use crate::wording::visible;

static DEBUG: AtomicBool = AtomicBool::new(false);

enum Reader {
    /// It stamps each line itself, and reads a priority from its start.
    Journal,
    Person {
        sees_colour: bool,
    },
}

pub fn init() {
    let sees_colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let reader = if goes_to_journal() { Reader::Journal } else { Reader::Person { sees_colour } };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_ansi(false)
        .log_internal_errors(false)
        .event_format(reader);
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

/// A terminal that a service started inherits the variable too, so it is compared with the stream.
fn goes_to_journal() -> bool {
    std::env::var("JOURNAL_STREAM").is_ok_and(|named| {
        rustix::fs::fstat(stderr())
            .is_ok_and(|stream| named == format!("{}:{}", stream.st_dev, stream.st_ino))
    })
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, DefaultFields> for Reader {
    fn format_event(
        &self,
        context: &FmtContext<S, DefaultFields>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let level = *event.metadata().level();
        let (priority, colour) = match level {
            Level::ERROR => (3, AnsiColor::Red),
            Level::WARN => (4, AnsiColor::Yellow),
            Level::INFO => (6, AnsiColor::Green),
            _ => (7, AnsiColor::Blue),
        };
        match *self {
            Self::Journal => write!(out, "<{priority}>")?,
            Self::Person { sees_colour } => {
                let styles = [Style::new().dimmed(), colour.on_default()];
                let [dim, marked] = if sees_colour { styles } else { [Style::new(); 2] };
                let now = jiff::Timestamp::now();
                write!(out, "{dim}{now:.3}{dim:#} {marked}{level:>5}{marked:#} ")?;
            }
        }

        let mut line = String::new();
        if let Some(run) = trace::scope().run {
            write!(line, "[run={run}] ")?;
        }
        for span in context.event_scope().into_iter().flat_map(|spans| spans.from_root()) {
            if let Some(fields) = span.extensions().get::<FormattedFields<DefaultFields>>() {
                write!(line, "[{fields}] ")?;
            }
        }
        context.format_fields(Writer::new(&mut line), event)?;
        writeln!(out, "{}", visible(&line))
    }
}
