//! What has been said so far, and the course of one turn.

use std::pin::pin;

use anyhow::Result;
use futures_util::TryStreamExt;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use super::screen::{ReaderGone, Screen};
use super::{Options, until_interrupted};
use crate::cli::client::endpoint::local_daemon;
use crate::cli::client::reply::{self, Piece};
use crate::cli::client::{Client, POLL};
use crate::cli::output::{Tone, with_progress};
use crate::cli::permissions::{self, Asked};
use crate::cli::prompt::Terminal;
use crate::config::{Paths, random_token};
use crate::toolbox::Approval;

pub struct Conversation {
    pub model: String,
    pub system: Option<String>,
    servers: Option<String>,
    is_quiet: bool,
    /// By this the daemon finds the calls and results of earlier turns.
    id: String,
    messages: Vec<Value>,
}

pub enum Ending {
    Answered,
    /// The reply is a question about a call, which the next message answers.
    AskedInChat,
}

/// What a turn has brought so far.
#[derive(Default)]
struct Heard {
    completion: String,
    text: String,
    /// The names of the calls that were sent, by id.
    started: IndexMap<String, String>,
    running: IndexSet<String>,
    is_waiting: bool,
}

impl Conversation {
    pub fn new(model: String, Options { system, servers, quiet, .. }: Options) -> Self {
        Self { model, system, servers, is_quiet: quiet, id: random_token(), messages: Vec::new() }
    }

    pub fn clear(&mut self) {
        (self.id, self.messages) = (random_token(), Vec::new());
    }

    /// A turn that is cut short stays in the conversation if anything was said or done in it.
    pub async fn turn(&mut self, question: &str, paths: &Paths) -> Result<Ending> {
        self.messages.push(json!({"role": "user", "content": question}));
        let (mut heard, mut screen) = (Heard::default(), Screen::new(self.is_quiet));
        let outcome = until_interrupted(self.hear(&mut heard, &mut screen, paths)).await;
        screen.end_line();
        let ending = if heard.is_waiting { Ending::AskedInChat } else { Ending::Answered };
        if outcome.is_ok() && heard.text.trim().is_empty() {
            screen.warn("the model's answer was empty");
        }
        let answer = if outcome.is_ok() { Some(heard.text) } else { heard.as_cut_short() };
        match answer {
            Some(text) => self.messages.push(json!({"role": "assistant", "content": text})),
            None => drop(self.messages.pop()),
        }
        match outcome {
            Err(error) if error.is::<ReaderGone>() => Ok(Ending::Answered),
            outcome => outcome.map(|()| ending),
        }
    }

    async fn hear(&self, heard: &mut Heard, screen: &mut Screen, paths: &Paths) -> Result<()> {
        let daemon = local_daemon(paths, "/v1/chat/completions").await?;
        let system = self.system.iter().map(|text| json!({"role": "system", "content": text}));
        let messages: Vec<_> = system.chain(self.messages.iter().cloned()).collect();
        let mut headers = vec![("x-toolmux-chat-id", &*self.id), ("x-toolmux-steps", "1")];
        headers.extend(self.servers.as_deref().map(|servers| ("x-toolmux-servers", servers)));
        let mut pieces = pin!(reply::pieces(&daemon, &self.model, &messages, &headers));
        let (mut terminal, mut client) = (Terminal::nearest(), Client::connect(paths).await?);
        let mut looks = interval(POLL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        let mut next = with_progress("waiting for the model", pieces.try_next()).await?;
        while let Some(piece) = next {
            heard.take(&piece);
            match piece {
                Piece::Waiting(_) if terminal.is_some() => {}
                piece => screen.show(piece)?,
            }
            // A running call can bring a question too, from its server or from a script.
            next = loop {
                let person =
                    terminal.as_ref().filter(|_| heard.is_waiting || !heard.running.is_empty());
                let Some(person) = person else { break pieces.try_next().await? };
                tokio::select! {
                    biased;
                    piece = pieces.try_next() => break piece?,
                    _ = looks.tick() => {}
                }
                let waiting = permissions::waiting(&mut client).await?;
                let Some(approval) = waiting.iter().find(|approval| heard.owns(approval)) else {
                    continue;
                };
                screen.end_line();
                if permissions::ask(&mut client, person, approval, paths).await? == Asked::Nobody {
                    screen.note(Tone::Doubtful, "\nwaiting", "answer with `toolmux approve`");
                    terminal = None;
                }
            };
        }
        Ok(())
    }
}

impl Heard {
    fn take(&mut self, piece: &Piece) {
        match piece {
            Piece::Begun(id) => self.completion.clone_from(id),
            Piece::Text(text) => self.text += text,
            Piece::Step(step) if step.status.is_some() => {
                self.running.swap_remove(&step.call.id);
            }
            Piece::Step(step) => {
                self.running.insert(step.call.id.clone());
                self.started.insert(step.call.id.clone(), step.call.name.clone());
            }
            Piece::Waiting(_) => self.is_waiting = true,
            Piece::NoLongerWaiting => self.is_waiting = false,
            Piece::Unavailable(_) | Piece::Reasoning(_) | Piece::Finished(_) | Piece::Usage(_) => {}
        }
    }

    fn owns(&self, approval: &Approval) -> bool {
        approval.run.as_ref().is_some_and(|run| self.completion == format!("chatcmpl-{run}"))
    }

    /// The model has to know that tools have run, or it would take the work for undone.
    fn as_cut_short(&self) -> Option<String> {
        let names: IndexSet<_> = self.started.values().map(String::as_str).collect();
        let calls = match Vec::from_iter(names).join(", ") {
            names if names.is_empty() && self.text.is_empty() => return None,
            names if names.is_empty() => String::new(),
            names => format!(" These tools had been called: {names}."),
        };
        Some(format!("{}\n\n[This answer was cut short.{calls}]", self.text).trim_start().into())
    }
}
