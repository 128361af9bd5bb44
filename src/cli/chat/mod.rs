//! `toolmux chat`: a conversation at the terminal, or one answer for a script.

mod commands;
mod conversation;
mod editor;
mod history;
mod host;
mod models;
mod screen;

use std::io::{IsTerminal, Read, stdin};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::client::Client;
use super::exit::{self, Exit};
use super::output::{Tone, note, say};
use super::target::Target;
use crate::config::Paths;
use crate::wording::visible;
use commands::Command;
use conversation::{Conversation, Ending};
use editor::Editor;
use history::History;
use host::Host;

const MOST_INPUT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Answer this and exit. What is piped in follows it
    prompt: Vec<String>,
    /// A profile, or a model as UPSTREAM/MODEL [default: `default_model`, else the first listed]
    #[arg(long, short, env = "TOOLMUX_MODEL")]
    model: Option<String>,
    /// Instructions for the model
    #[arg(long, short, value_name = "TEXT")]
    system: Option<String>,
    /// Offer only these servers' tools, or `none`
    #[arg(long, value_name = "A,B")]
    servers: Option<String>,
    /// Show no reasoning, calls or token counts
    #[arg(long, short)]
    quiet: bool,
}

pub async fn run(options: Options, paths: &Paths) -> Result<()> {
    let question = only_question(&options.prompt)?;
    // From here on Ctrl-C stops what is under way, and not the process.
    drop(signal(SignalKind::interrupt())?);
    let mut host = Host::new(paths);
    let outcome = chat(options, question, &mut host, paths).await;
    host.close().await;
    outcome
}

async fn chat(
    options: Options,
    question: Option<String>,
    host: &mut Host,
    paths: &Paths,
) -> Result<()> {
    let model = until_interrupted(async {
        host.ensure().await?;
        match options.model.clone().filter(|model| !model.is_empty()) {
            Some(model) => Ok(model),
            None => models::default(&mut Client::connect(paths).await?).await,
        }
    });
    let mut conversation = Conversation::new(model.await?, options);
    match question {
        None => repl(conversation, host, paths).await,
        Some(question) => match conversation.turn(&question, paths).await? {
            Ending::Answered => Ok(()),
            Ending::AskedInChat => Err(Exit::Denied.because(
                "this profile asks for approval in the chat, so run `toolmux chat` with no prompt",
            )),
        },
    }
}

/// `None` if there is to be a conversation.
fn only_question(prompt: &[String]) -> Result<Option<String>> {
    let mut piped = Vec::new();
    match stdin().is_terminal() {
        true if prompt.is_empty() => return Ok(None),
        true => 0,
        false => (stdin().take(MOST_INPUT_BYTES + 1).read_to_end(&mut piped))
            .context("could not read standard input")?,
    };
    if piped.len() as u64 > MOST_INPUT_BYTES {
        return Err(Exit::Usage.because("standard input holds over 64 MiB"));
    }
    let piped = String::from_utf8(piped)
        .map_err(|_| Exit::Usage.because("standard input is not UTF-8 text"))?;
    let prompt = prompt.join(" ");
    let parts = [prompt.trim(), piped.trim_end()].into_iter().filter(|part| !part.is_empty());
    match parts.collect::<Vec<_>>().join("\n\n") {
        question if question.is_empty() => Err(Exit::Usage
            .because("there is nothing to ask; give a prompt, pipe one in, or use a terminal")),
        question => Ok(Some(question)),
    }
}

async fn repl(mut conversation: Conversation, host: &mut Host, paths: &Paths) -> Result<()> {
    let config = Target::find(paths.clone()).await?.config();
    let history =
        config.ok().map(|config| History::new(paths, config.settings.limits.history_days));
    let mut editor = Editor::new(history)?;
    say(format_args!(
        "Talking to {}. {}",
        Tone::Heading.paint(&visible(&conversation.model)),
        Tone::Faint.paint("/help lists the commands, and Ctrl-D leaves.")
    ));
    if host.is_hosting() {
        note("no daemon was running, so this chat runs your servers itself");
    }
    while let Some(line) = editor.read().await? {
        let step = async {
            let command = Command::parse(&line)?;
            if matches!(command, Some(Command::Quit)) {
                return Ok(false);
            }
            until_interrupted(host.ensure()).await?;
            match command {
                Some(command) => until_interrupted(command.run(&mut conversation, paths)).await?,
                None => _ = conversation.turn(&line, paths).await?,
            }
            Ok(true)
        };
        match step.await {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => exit::tell_failure(&error),
        }
        say("");
    }
    Ok(())
}

async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => {
            // After the terminal's own `^C`.
            say("");
            Err(Exit::Interrupted.because("Stopped."))
        }
        outcome = work => outcome,
    }
}
