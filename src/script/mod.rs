//! Code mode: runs a model's JavaScript, which can do nothing but compute and ask for tool calls.
//!
//! Invariant: a script has a thread and an engine of its own. It calls no tool itself: whoever
//! holds the [`Script`] is asked to, and dropping that stops it.

mod engine;
mod signature;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use signature::{Detail, SCRIPT_TOOL, definition, identifier, signature, type_of};

use crate::json::{Raw, Text, Writer};
use crate::mcp::{Block, ToolResult};

const MOST_AT_ONCE: usize = 8;
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);

static SLOTS: Semaphore = Semaphore::const_new(MOST_AT_ONCE);

#[derive(Clone, Copy)]
pub struct Limits {
    /// Waiting for tools and approvals does not count.
    pub time: Duration,
    pub memory_bytes: usize,
    pub calls: usize,
    /// Of all its calls together.
    pub argument_bytes: usize,
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(10),
            memory_bytes: 128 << 20,
            calls: 200,
            argument_bytes: 32 << 20,
            output_bytes: 4 << 20,
        }
    }
}

#[derive(Debug)]
pub enum Event {
    /// All that it has asked for since it last had to wait, in its order. Each needs an answer.
    Calls(Vec<Call>),
    /// What it logged, and then what it returned or why it failed.
    Done(Result<String, String>),
}

#[derive(Debug)]
pub struct Call {
    pub id: usize,
    /// As the script spelled them.
    pub server: String,
    pub tool: String,
    /// Always an object.
    pub arguments: Raw,
}

/// A tool's result, for a script.
pub enum Reply {
    Json(Raw),
    /// The script gets it parsed if it is JSON.
    Text(Vec<Text>),
}

impl Reply {
    /// The error is the tool's own account of its failure.
    pub fn of(result: &ToolResult) -> Result<Self, String> {
        let texts = result.content.iter().map(|block| match block {
            Block::Text(text) => text.clone(),
            Block::Other(raw) => Text::new(raw.as_str()),
            Block::Binary { mime_type, data } => {
                let file = Writer::raw_object(|out| {
                    out.field("mimeType", mime_type);
                    out.field("data", data);
                });
                Text::new(file.as_str())
            }
        });
        match &result.structured {
            _ if result.is_error => {
                let words: Vec<_> = texts.map(|text| text.start(2000)).take(8).collect();
                Err(Some(words.join("\n"))
                    .filter(|why| !why.is_empty())
                    .unwrap_or("The tool failed and gave no reason.".into()))
            }
            Some(value) => Ok(Self::Json(value.clone())),
            None => Ok(Self::Text(texts.collect())),
        }
    }
}

type Answer = (usize, Result<Reply, String>);

pub struct Script {
    events: tokio::sync::mpsc::UnboundedReceiver<Event>,
    /// Both channels hold at most one message for each call that the limits allow.
    answers: mpsc::Sender<Answer>,
    is_dropped: Arc<AtomicBool>,
    unanswered: usize,
    limits: Limits,
}

impl Script {
    /// Waits its turn if many are running. The error is for the model.
    pub async fn start(code: String, limits: Limits) -> Result<Self, String> {
        let Ok(Ok(slot)) = timeout(LONGEST_QUEUEING, SLOTS.acquire()).await else {
            return Err("The script did not run, because too many others are running.".into());
        };
        let (tell, events) = tokio::sync::mpsc::unbounded_channel();
        let ((answers, answered), is_dropped) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let job = engine::Job { code, limits, tell, answered, is_dropped: is_dropped.clone() };
        let thread = std::thread::Builder::new().name("script".into());
        let spawned = thread.stack_size(engine::THREAD_STACK_BYTES).spawn(move || {
            // Only Linux gives a thread a priority of its own.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(10);
            job.run();
            drop(slot);
        });
        spawned.map_err(|error| format!("The script did not run: {error}."))?;
        Ok(Self { events, answers, is_dropped, unanswered: 0, limits })
    }

    /// Safe to cancel. `Done` can come while calls are unanswered, when the script has failed.
    pub async fn next(&mut self) -> Event {
        let event = match self.unanswered {
            // The engine cannot be interrupted within every one of its built-in functions.
            0 => timeout(self.limits.time * 2, self.events.recv()).await,
            _ => Ok(self.events.recv().await),
        };
        match event {
            Ok(Some(Event::Calls(calls))) => {
                self.unanswered += calls.len();
                Event::Calls(calls)
            }
            Ok(Some(done)) => done,
            Ok(None) => Event::Done(Err("The script has ended.".into())),
            Err(_) => Event::Done(Err(engine::out_of_time(&self.limits))),
        }
    }

    /// An error is thrown where the script made the call.
    pub fn answer(&mut self, id: usize, outcome: Result<Reply, String>) {
        self.unanswered = self.unanswered.saturating_sub(1);
        let _ = self.answers.send((id, outcome));
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
    }
}
