//! The last lines that a server printed.

use std::{collections::VecDeque, sync::Mutex};

use crate::{config::Secrets, sync::lock, wording::excerpt};

const KEPT_LINES: usize = 500;
const LINE_BYTES: usize = 1000;
const TAIL_LINES: usize = 12;

#[derive(Default)]
pub struct Log(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    recent: VecDeque<String>,
    of_this_run: usize,
}

impl Log {
    pub fn push(&self, line: &str, secrets: &Secrets) {
        let line = excerpt(&secrets.mask(line), LINE_BYTES).to_owned();
        let mut lines = lock(&self.0);
        if lines.recent.len() == KEPT_LINES {
            lines.recent.pop_front();
        }
        lines.recent.push_back(line);
        lines.of_this_run += 1;
    }

    pub fn begin_run(&self) {
        lock(&self.0).of_this_run = 0;
    }

    pub fn lines(&self) -> Vec<String> {
        lock(&self.0).recent.iter().cloned().collect()
    }

    /// `how` a run ended, followed by its last words.
    pub fn explain(&self, how: &str) -> String {
        let lines = lock(&self.0);
        let run = lines.recent.iter().rev().take(lines.of_this_run);
        // Node and Java print the error first, and a long stack after it.
        let is_frame =
            |line: &str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
        let mut tail: Vec<_> =
            run.map(String::as_str).filter(|line| !is_frame(line)).take(TAIL_LINES).collect();
        tail.reverse();
        match tail.join("\n") {
            tail if tail.is_empty() => how.to_owned(),
            tail => format!("{how}; its last output:\n{tail}"),
        }
    }
}
