//! Code mode: runs a model's JavaScript, which can do nothing but compute and ask for tool calls.
//!
//! Invariant: a script has a process of its own, because the engine cannot be interrupted within
//! all of its built-in functions. It calls no tool itself: whoever holds the [`Script`] is asked
//! to, and dropping that kills it.

mod engine;
pub mod process;
mod signature;
#[cfg(test)]
mod tests;

use std::{process::Stdio, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub use signature::{Detail, SCRIPT_TOOL, definition, identifier, signature, type_of};

use crate::json::{Raw, Text, Writer};
use crate::mcp::{Block, ToolResult};
use crate::supervisor::reaper::own_program;

const MOST_AT_ONCE: usize = 8;
/// After its time limit, for the engine to stop by itself and hand over what was logged.
const GRACE: Duration = Duration::from_secs(1);
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);

static SLOTS: Semaphore = Semaphore::const_new(MOST_AT_ONCE);

#[derive(Clone, Copy, Deserialize, Serialize)]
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

#[derive(Debug, Deserialize, Serialize)]
pub enum Event {
    /// All that it has asked for since it last had to wait, in its order. Each needs an answer.
    Calls(Vec<Call>),
    /// What it logged, and then what it returned or why it failed.
    Done(Result<String, String>),
}

#[derive(Debug, Deserialize, Serialize)]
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

pub struct Script {
    _process: (Child, SemaphorePermit<'static>),
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    unsent: Writer,
    limits: Limits,
}

impl Script {
    /// Waits its turn if many are running. The error is for the model.
    pub async fn start(code: String, limits: Limits) -> Result<Self, String> {
        let Ok(Ok(slot)) = timeout(LONGEST_QUEUEING, SLOTS.acquire()).await else {
            return Err("The script did not run, because too many others are running.".into());
        };
        let mut command = Command::new(own_program());
        command.arg(process::COMMAND).env_clear().process_group(0).kill_on_drop(true);
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = spawned.map_err(|error| format!("The script did not run: {error}."))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut unsent = Writer::build(|out| out.value(&Raw::of(&(code, limits))));
        unsent.framing("\n");
        Ok(Self {
            _process: (child, slot),
            input,
            output: BufReader::new(output).lines(),
            unsent,
            limits,
        })
    }

    /// Call once every earlier call has been answered.
    pub async fn next(&mut self) -> Event {
        let exchange = async {
            self.input.write_all(&std::mem::take(&mut self.unsent).into_bytes()).await.ok()?;
            serde_json::from_str(&self.output.next_line().await.ok()??).ok()
        };
        match timeout(self.limits.time + GRACE, exchange).await {
            Ok(Some(event)) => event,
            Ok(None) => Event::Done(Err("The script's engine has failed.".into())),
            Err(_) => Event::Done(Err(engine::out_of_time(&self.limits))),
        }
    }

    /// An error is thrown where the script made the call.
    pub fn answer(&mut self, id: usize, outcome: Result<Reply, String>) {
        self.unsent.framing(&format!("{id} "));
        write_answer(&outcome, &mut self.unsent);
        self.unsent.framing("\n");
    }
}

/// As the prelude reads it.
fn write_answer(answer: &Result<Reply, String>, out: &mut Writer) {
    out.object(|out| match answer {
        Ok(Reply::Json(value)) => out.field("json", &value.on_one_line()),
        Ok(Reply::Text(texts)) => {
            out.key("texts").list(|out| texts.iter().for_each(|text| out.value(text)))
        }
        Err(why) => out.field("failure", why),
    });
}
