//! Tables, colour and progress.
//!
//! Invariant: text from servers and files is made visible before it is printed, so that it cannot
//! steer the terminal. Colour is dropped where there is none, and a closed pipe is no error.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::{os::fd::AsFd, time::Duration};

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::wording::visible;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Good,
    Doubtful,
    Bad,
}

impl Tone {
    pub fn paint(self, text: &str) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Doubtful => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{text}{style:#}")
    }

    /// For a server's state or a tool's decision.
    pub fn of(word: &str) -> Self {
        match word {
            "ready" | "allow" | "ok" => Self::Good,
            "starting" | "backoff" | "ask" => Self::Doubtful,
            "failed" | "deny" | "denied" | "error" => Self::Bad,
            _ => Self::Faint,
        }
    }
}

pub fn print(data: impl Display) {
    let _ = writeln!(anstream::stdout(), "{data}");
}

/// Byte for byte, but for what JSON allows in a string and a terminal would act on.
pub fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    let escape = |c: char| {
        if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.into() }
    };
    let _ = writeln!(stdout(), "{}", json.chars().map(escape).collect::<String>());
}

/// Text of any origin: as it is for a pipe, and harmless for a terminal.
pub fn print_text(text: &str) {
    let shown = if stdout().is_terminal() { &lines(text, "") } else { text };
    let _ = writeln!(stdout(), "{shown}");
}

pub fn say(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{message}");
}

/// A labelled message, such as `warning: …`.
pub fn tell(tone: Tone, label: &str, message: &str) {
    say(format_args!("{} {}", tone.paint(&format!("{label}:")), lines(message, "  ")));
}

pub fn tell_error(message: &str) {
    tell(Tone::Bad, "error", message);
}

pub fn warn(message: &str) {
    tell(Tone::Doubtful, "warning", message);
}

pub fn note(message: &str) {
    tell(Tone::Faint, "note", message);
}

/// The `errors` and `warnings` of a reply about the servers.
pub fn tell_problems(reply: &Value) {
    texts(&reply["errors"]).for_each(tell_error);
    texts(&reply["warnings"]).for_each(warn);
}

pub fn rows<'a>(reply: &'a Value, key: &str) -> &'a [Value] {
    reply[key].as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A JSON value as it reads in a table.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `text` with its line breaks kept, and `indent` after each.
pub fn lines(text: &str, indent: &str) -> String {
    text.replace('\t', "    ").lines().map(visible).collect::<Vec<_>>().join(&format!("\n{indent}"))
}

/// Aligned columns. At a terminal the last one is cut to fit.
pub fn print_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [(Tone, String); N]>,
) {
    let headings = headings.map(|heading| (Tone::Heading, heading.to_owned()));
    let rows: Vec<_> = [headings]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|(tone, text)| (tone, visible(&text))))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0) + 2
    });
    let room = columns(stdout())
        .map_or(usize::MAX, |columns| columns.saturating_sub(widths[..N - 1].iter().sum()).max(20));
    let lines = rows.iter().map(|row| {
        let padded = row[..N - 1]
            .iter()
            .zip(widths)
            .map(|((tone, text), width)| tone.paint(text) + &" ".repeat(width - text.width()));
        match (padded.collect::<String>(), &row[N - 1]) {
            (line, (_, last)) if last.is_empty() => line.trim_end().to_owned(),
            (line, (tone, last)) => line + &tone.paint(&fit(last, room)),
        }
    });
    print(lines.collect::<Vec<_>>().join("\n"));
}

/// The width of the terminal, if it is one.
pub fn columns(stream: impl AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// `text`, cut to at most `room` columns.
pub fn fit(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Shows that `work` is under way, at a terminal and once it takes long enough to notice.
pub async fn with_progress<T>(what: &str, work: impl Future<Output = T>) -> T {
    if !stderr().is_terminal() {
        return work.await;
    }
    let started = tokio::time::Instant::now();
    let spin = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let _line = ClearedOnDrop;
        for frame in "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".chars().cycle() {
            eprint!("\r{frame} {} ({} s)", visible(what), started.elapsed().as_secs());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = spin => unreachable!("the frames go round for ever"),
    }
}

struct ClearedOnDrop;

impl Drop for ClearedOnDrop {
    fn drop(&mut self) {
        let _ = write!(stderr(), "\r\x1b[K");
    }
}
