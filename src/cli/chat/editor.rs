//! Reads what is typed, with line editing, completion and history.

use std::io::{IsTerminal, stdout};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::MemHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Helper};

use super::commands;
use super::history::{History, MOST_ENTRIES};
use crate::cli::output::{Tone, say, warn};
use crate::sync::{lock, unblock};

pub struct Editor {
    /// It reads on another thread, because this one may be serving.
    lines: Arc<Mutex<rustyline::Editor<Assistant, MemHistory>>>,
    history: Option<History>,
}

struct Assistant;

impl Editor {
    pub fn new(history: Option<History>) -> Result<Self> {
        let config = Config::builder()
            .max_history_size(MOST_ENTRIES)?
            .history_ignore_space(true)
            .auto_add_history(true)
            .completion_type(CompletionType::List)
            .behavior(if stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm })
            .build();
        let recent = MemHistory::with_config(&config);
        let mut lines = rustyline::Editor::with_history(config, recent)?;
        lines.set_helper(Some(Assistant));
        for line in history.iter().flat_map(History::load) {
            lines.add_history_entry(line)?;
        }
        Ok(Self { lines: Arc::new(Mutex::new(lines)), history })
    }

    /// The next line that is not blank. `None` when the person leaves.
    pub async fn read(&mut self) -> Result<Option<String>> {
        loop {
            let lines = self.lines.clone();
            match unblock(move || lock(&lines).readline("> ")).await {
                Ok(line) if line.trim().is_empty() => {}
                Ok(line) => {
                    self.remember(&line);
                    return Ok(Some(line.trim().replace("\\\n", "\n")));
                }
                Err(ReadlineError::Interrupted) => say(Tone::Faint.paint("Ctrl-D leaves.")),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error).context("could not read from the terminal"),
            }
        }
    }

    /// As in a shell, a space at the start keeps a line out of the history.
    fn remember(&mut self, line: &str) {
        let history = self.history.as_ref().filter(|_| !line.starts_with(char::is_whitespace));
        if let Some(Err(error)) = history.map(|history| history.add(line)) {
            warn(&format!("what you type is not saved: {error}"));
            self.history = None;
        }
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let fitting = commands::names().filter(|name| name.starts_with(&line[..cursor]));
        Ok((0, fitting.map(String::from).collect()))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match context.input().ends_with('\\') {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}
