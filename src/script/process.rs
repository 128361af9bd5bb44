//! The script's own process: a line in is the job or an answer, and a line out is an event.

use std::io::{BufRead, Write, stdin, stdout};
use std::process::ExitCode;
use std::sync::mpsc;

use super::engine::{Job, THREAD_STACK_BYTES};
use crate::json::Raw;

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "__script";

/// Ends with its input, however busy the engine is, and so cannot outlive the daemon.
pub fn run() -> ExitCode {
    let _ = rustix::process::nice(10);
    let mut lines = stdin().lock().lines().map_while(Result::ok);
    let Some(Ok((code, limits))) = lines.next().map(|job| serde_json::from_str(&job)) else {
        return ExitCode::FAILURE;
    };
    let (answers, answered) = mpsc::channel();
    let tell =
        Box::new(|event| _ = writeln!(stdout(), "{}", Raw::of(&event).on_one_line().as_str()));
    let engine = std::thread::Builder::new().stack_size(THREAD_STACK_BYTES);
    if engine.spawn(move || Job { code, limits, tell, answered }.run()).is_err() {
        return ExitCode::FAILURE;
    }
    let read = |line: String| {
        line.split_once(' ').and_then(|(id, json)| Some((id.parse().ok()?, json.to_owned())))
    };
    lines.map_while(read).for_each(|answer| _ = answers.send(answer));
    ExitCode::SUCCESS
}
