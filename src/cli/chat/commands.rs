//! The lines of the REPL that start with a slash.

use anyhow::Result;
use clap::Parser;

use super::conversation::Conversation;
use super::models;
use crate::cli::client::Client;
use crate::cli::exit::Exit;
use crate::cli::output::{Tone, lines, print, say, warn};
use crate::cli::{Format, look, steer};
use crate::config::Paths;
use crate::wording::{did_you_mean, visible};

/// Each command, what may follow it, and what it does.
const COMMANDS: [(&str, &str, &str); 9] = [
    ("/model", "[NAME]", "List the models, or go on with another"),
    ("/system", "[TEXT]", "Show or set the instructions for the model"),
    ("/clear", "", "Start a new conversation"),
    ("/mcp list", "", "Show the servers and their state"),
    ("/mcp tools", "[SERVER]", "Show the tools"),
    ("/mcp refresh", "", "Have every server list its tools again"),
    ("/mcp reload", "", "Read the configuration again, and reconnect to every server"),
    ("/help", "", "Show this"),
    ("/quit", "", "Leave, as Ctrl-D does"),
];
const KEYS: &str = "Ctrl-C stops an answer. A line that ends with \\ goes on in the next.\n\
    Tab completes a command, and Ctrl-R searches what you have typed before.";
const TABLE: Format = Format { json: false };

pub enum Command {
    Model(Option<String>),
    System(Option<String>),
    Clear,
    Mcp(Mcp),
    Help,
    Quit,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
pub enum Mcp {
    List,
    Tools(look::ToolsOptions),
    Refresh,
    Reload,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|(name, ..)| *name)
}

impl Command {
    /// `None` for a message, which may well start with a path.
    pub fn parse(line: &str) -> Result<Option<Self>> {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if !word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) {
            return Ok(None);
        }
        let given = Some(rest.trim().to_owned()).filter(|rest| !rest.is_empty());
        let command = match (word, given) {
            ("/model", name) => Some(Self::Model(name)),
            ("/system", text) => Some(Self::System(text)),
            ("/clear", None) => Some(Self::Clear),
            ("/help" | "/", _) => Some(Self::Help),
            ("/quit" | "/exit", None) => Some(Self::Quit),
            ("/mcp", None) => Some(Self::Mcp(Mcp::List)),
            ("/mcp", Some(words)) => shlex::split(&words)
                .and_then(|words| Mcp::try_parse_from(words).ok())
                .map(Self::Mcp),
            _ => None,
        };
        command.map(Some).ok_or_else(|| {
            let hint = Some(did_you_mean(line, names())).filter(|hint| !hint.is_empty());
            let hint = hint.unwrap_or("; /help lists them".into());
            Exit::Usage.because(format!("`{line}` is not a command{hint}"))
        })
    }

    pub async fn run(self, conversation: &mut Conversation, paths: &Paths) -> Result<()> {
        match self {
            Self::Model(None) => list_models(&conversation.model, paths).await?,
            Self::Model(Some(name)) => {
                doubt_model(&name, paths).await?;
                say(format_args!("Talking to {}.", Tone::Heading.paint(&visible(&name))));
                conversation.model = name;
            }
            Self::System(None) => {
                print(lines(conversation.system.as_deref().unwrap_or("There are none."), ""))
            }
            Self::System(text) => {
                conversation.system = text;
                say("The model has its new instructions.");
            }
            Self::Clear => {
                conversation.clear();
                say("This is a new conversation.");
            }
            Self::Mcp(Mcp::List) => look::list(TABLE, paths).await?,
            Self::Mcp(Mcp::Tools(options)) => look::tools(options, paths).await?,
            Self::Mcp(Mcp::Refresh) => steer::refresh(TABLE, paths).await?,
            Self::Mcp(Mcp::Reload) => {
                steer::reload(steer::ReloadOptions { all: true, format: TABLE }, paths).await?
            }
            Self::Help => {
                for (name, arguments, purpose) in COMMANDS {
                    let usage = format!("{:<21}", format!("{name} {arguments}"));
                    print(format_args!("{}{purpose}", Tone::Heading.paint(&usage)));
                }
                print(KEYS);
            }
            Self::Quit => {}
        }
        Ok(())
    }
}

async fn list_models(current: &str, paths: &Paths) -> Result<()> {
    print(format_args!("* {}", Tone::Heading.paint(&visible(current))));
    let listed = models::list(&mut Client::connect(paths).await?).await?;
    for other in listed.iter().filter(|model| *model != current) {
        print(format_args!("  {}", visible(other)));
    }
    Ok(())
}

/// Only a warning, because some upstreams serve more than they list.
async fn doubt_model(name: &str, paths: &Paths) -> Result<()> {
    let listed = models::list(&mut Client::connect(paths).await?).await.unwrap_or_default();
    let is_it =
        |id: &String| id == name || id.split_once('/').is_some_and(|(_, bare)| bare == name);
    if !listed.is_empty() && !listed.iter().any(is_it) {
        let hint = did_you_mean(name, listed.iter().map(String::as_str));
        warn(&format!("`{name}` is not listed{hint}"));
    }
    Ok(())
}
