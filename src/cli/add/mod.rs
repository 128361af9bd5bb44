//! `toolmux add`: makes an entry from a command line, and asks for what that lacks.

pub mod json;
mod name;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use self::name::name_after;
use super::exit::Exit;
use super::prompt::Terminal;
use super::saving::{Saving, ScopeName};
use super::target::Target;
use crate::config::Paths;

#[derive(clap::Args)]
#[command(
    override_usage = "toolmux add [OPTIONS] [NAME] [-- COMMAND...]\n       toolmux add time -- uvx mcp-server-time"
)]
pub struct Options {
    /// What to call it [default: after its command]
    name: Option<String>,
    /// A variable for the server, as NAME=VALUE, or as NAME to pass on toolmux's own; may be repeated
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Where a remote server is, instead of a command
    #[arg(long, conflicts_with = "command", value_parser = with_scheme)]
    url: Option<String>,
    /// A header for a remote server, as 'Name: value'; may be repeated
    #[arg(long, short = 'H')]
    header: Vec<String>,
    /// The folder to run it in
    #[arg(long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// Start it only when one of its tools is called
    #[arg(long)]
    lazy: bool,
    #[command(flatten)]
    saving: Saving,
    /// The command that runs it
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(mut options: Options, paths: Paths) -> Result<()> {
    options.command.extend(options.url.take());
    if options.command.is_empty() {
        ask_for_the_rest(&mut options).await?;
    }
    let entry = options.entry()?;
    let name = options.name.unwrap_or_else(|| name_after(&options.command));
    options.saving.save(vec![(name, entry)], Target::find(paths).await?).await
}

impl Options {
    fn entry(&self) -> Result<Value> {
        let mut entry = match &self.command[..] {
            [url] if url.contains("://") => json!({"url": url}),
            command => json!({"command": command[0], "args": command[1..]}),
        };
        if entry.get("url").is_none() && !self.header.is_empty() {
            return Err(
                Exit::Usage.because("a header is for a server with a --url; a command takes --env")
            );
        }
        for header in &self.header {
            let (name, value) = header
                .split_once(':')
                .ok_or_else(|| Exit::Usage.because("a header is written 'Name: value'"))?;
            entry["headers"][name.trim()] = value.trim().into();
        }
        for variable in &self.env {
            match variable.split_once('=') {
                Some(("", _)) => {
                    return Err(Exit::Usage.because("a variable is written NAME=VALUE"));
                }
                Some((name, value)) => entry["env"][name] = value.into(),
                None => entry["env"][variable] = format!("${variable}").into(),
            }
        }
        if let Some(cwd) =
            self.cwd.as_deref().or(self.needs_this_folder().then_some(Path::new(".")))
        {
            entry["cwd"] = std::path::absolute(cwd)?.display().to_string().into();
        }
        if self.lazy {
            entry["lazy"] = true.into();
        }
        Ok(entry)
    }

    /// The daemon runs elsewhere, where a path that is relative to here would lead nowhere.
    fn needs_this_folder(&self) -> bool {
        let is_relative = |word: &String| {
            word.contains(['.', '/']) && Path::new(word).is_relative() && Path::new(word).exists()
        };
        self.saving.scope == ScopeName::User && self.command.iter().any(is_relative)
    }
}

/// Without one, it would be taken for a command.
fn with_scheme(url: &str) -> Result<String, &'static str> {
    url.contains("://").then(|| url.into()).ok_or("start it with https:// or http://")
}

async fn ask_for_the_rest(options: &mut Options) -> Result<()> {
    let missing = || {
        Exit::Usage.because(
            "give the server's command after `--`, as in: toolmux add time -- uvx mcp-server-time",
        )
    };
    let terminal = Terminal::open().ok_or_else(missing)?;
    let ask = async |question: &str| {
        terminal.input(question).await.ok_or_else(|| Exit::Usage.because("nothing was added"))
    };
    while options.command.is_empty() {
        let line = ask("The URL or the command that runs the server: ").await?;
        options.command = shlex::split(&line).unwrap_or_default();
    }
    if options.name.is_none() {
        let name = ask(&format!("Its name [{}]: ", name_after(&options.command))).await?;
        options.name = Some(name).filter(|name| !name.is_empty());
    }
    let question = "A variable that it needs, as NAME=VALUE or NAME (Enter when done): ";
    while let Some(variable) = Some(ask(question).await?).filter(|variable| !variable.is_empty()) {
        options.env.push(variable);
    }
    Ok(())
}
