//! Shows a reply as it comes: the answer on standard output, and all else on standard error.

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cli::client::reply::{Piece, Step};
use crate::cli::output::{Tone, columns, fit, say, tell};
use crate::wording::{excerpt, visible};

/// The answer went into a pipe that has closed, as that of `head` does.
#[derive(Debug, thiserror::Error)]
#[error("nobody reads the answer")]
pub struct ReaderGone;

pub struct Screen {
    is_quiet: bool,
    /// What has been written without a line break after it.
    open_line: Option<Voice>,
    /// The answer's last line break was ours, and stands for its next one.
    is_break_lent: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Answer,
    Reasoning,
}

impl Screen {
    pub fn new(is_quiet: bool) -> Self {
        Self { is_quiet, open_line: None, is_break_lent: false }
    }

    pub fn show(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Text(text) => return self.answer(&text),
            Piece::Waiting(notice) => self.note(Tone::Doubtful, "note", &notice),
            Piece::Unavailable(names) => self.warn(&format!(
                "these servers are not ready, so their tools are left out: {names}"
            )),
            Piece::Finished(reason) if reason == "length" => {
                self.warn("the answer was cut off at a limit on tokens")
            }
            Piece::Finished(reason) if reason == "content_filter" => {
                self.warn("the answer was cut off by the provider's filter")
            }
            Piece::Step(step) => self.aside(&step_line(&step)),
            Piece::Usage(usage) => self.aside(&Tone::Faint.paint(&usage_line(&usage))),
            Piece::Reasoning(text) if !self.is_quiet && stderr().is_terminal() => {
                self.switch_to(Voice::Reasoning, &text);
                let _ = write!(anstream::stderr(), "{}", Tone::Faint.paint(&prose(&text)));
            }
            Piece::Reasoning(_) | Piece::Begun(_) | Piece::NoLongerWaiting | Piece::Finished(_) => {
            }
        }
        Ok(())
    }

    pub fn note(&mut self, tone: Tone, label: &str, message: &str) {
        self.end_line();
        tell(tone, label, message);
    }

    pub fn end_line(&mut self) {
        let _ = match self.open_line.take() {
            Some(Voice::Answer) => {
                self.is_break_lent = true;
                writeln!(stdout())
            }
            Some(Voice::Reasoning) => writeln!(stderr()),
            None => Ok(()),
        };
    }

    /// As it is for a pipe, and harmless for a terminal.
    fn answer(&mut self, text: &str) -> Result<()> {
        let is_break_lent = std::mem::take(&mut self.is_break_lent);
        let text = text.strip_prefix('\n').filter(|_| is_break_lent).unwrap_or(text);
        self.switch_to(Voice::Answer, text);
        let mut out = stdout();
        let shown = if out.is_terminal() { &prose(text) } else { text };
        match out.write_all(shown.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderGone.into()),
            written => written.context("could not write the answer"),
        }
    }

    fn switch_to(&mut self, voice: Voice, text: &str) {
        if self.open_line != Some(voice) {
            self.end_line();
        }
        self.open_line = (!text.is_empty() && !text.ends_with('\n')).then_some(voice);
    }

    pub fn warn(&mut self, message: &str) {
        self.note(Tone::Doubtful, "warning", message);
    }

    /// Also when it is not shown, it parts what the model says before and after a call.
    fn aside(&mut self, line: &str) {
        self.end_line();
        if !self.is_quiet {
            say(line);
        }
    }
}

/// Keeps the layout, and the joiners that emoji and several scripts are written with.
fn prose(text: &str) -> String {
    let is_kept = |character| matches!(character, '\n' | '\t' | '\u{200c}' | '\u{200d}');
    let text = text.replace("\r\n", "\n");
    let parts = text.split_inclusive(is_kept).map(|part| {
        let plain = part.strip_suffix(is_kept).unwrap_or(part);
        visible(plain) + &part[plain.len()..]
    });
    parts.collect()
}

fn step_line(Step { call, status, elapsed_ms, result_preview }: &Step) -> String {
    let result = || result_preview.split_whitespace().collect::<Vec<_>>().join(" ");
    let (mark, tone, detail) = match status.as_deref() {
        None => ("→", Tone::Doubtful, excerpt(call.arguments.as_str(), 1000).to_owned()),
        Some("ok") => ("✓", Tone::Good, format!("({elapsed_ms} ms) {}", result())),
        Some(status) => ("✗", Tone::Bad, format!("({status}) {}", result())),
    };
    let name = fit(&visible(&call.name), 80);
    let room = columns(stderr()).unwrap_or(200).saturating_sub(name.len() + 3).max(20);
    format!("{} {name} {}", tone.paint(mark), Tone::Faint.paint(&fit(&visible(&detail), room)))
}

fn usage_line(usage: &Value) -> String {
    let count = |pointer| usage.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let part = |pointer, what| match count(pointer) {
        0 => String::new(),
        tokens => format!(" ({tokens} {what})"),
    };
    format!(
        "tokens: {} in{}, {} out{}",
        count("/prompt_tokens"),
        part("/prompt_tokens_details/cached_tokens", "cached"),
        count("/completion_tokens"),
        part("/completion_tokens_details/reasoning_tokens", "reasoning"),
    )
}
