//! `toolmux trust`: shows what a project's file would run, and lets it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::describe;
use super::exit::Exit;
use super::output::say;
use super::prompt::Terminal;
use super::target::Target;
use crate::config::foreign::{Place, ServerFile};
use crate::config::{Paths, Trust, edit, scope_file};
use crate::wording::visible;

#[derive(clap::Args)]
pub struct Options {
    /// The file [default: the one in the working directory]
    file: Option<PathBuf>,
    /// Also add it to `include`, because a service has no working directory to find it in
    #[arg(long)]
    service: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(options: Options, paths: Paths) -> Result<()> {
    let mut target = Target::find(paths).await?;
    let file = match options.file {
        Some(file) => std::path::absolute(file)?,
        None => scope_file(&std::env::current_dir()?).ok_or_else(|| {
            Exit::NotFound.because("this folder has no mcp.json or .mcp.json to trust")
        })?,
    };
    if !offer(&target.paths, &file, Terminal::open().filter(|_| !options.yes).as_ref()).await? {
        return Err(Exit::Denied.because("nothing was trusted"));
    }
    say("Trusted. An entry that someone else changes will wait for you again.");
    if options.service {
        edit::add_include(&target.paths.config, &file)?;
        say(format_args!("Added it to `include` in {}.", target.paths.config.display()));
    }
    target.reload().await
}

/// Trusts exactly what it has shown. With no terminal to ask at, the command was the yes.
pub async fn offer(paths: &Paths, file: &Path, terminal: Option<&Terminal>) -> Result<bool> {
    let found = ServerFile::read(&Place { file, paths, project: None })?;
    let entries = found
        .ok_or_else(|| Exit::NotFound.because(format!("{} is missing or empty", file.display())))?
        .entries;
    let servers: String = entries
        .iter()
        .map(|(name, entry)| format!("  {}\n", describe::in_full(name, entry)))
        .collect();
    let shown = format!(
        "{} runs these commands, with your rights:\n{servers}",
        visible(&file.display().to_string())
    );
    match terminal {
        Some(terminal) if !terminal.confirm(&shown, "Trust them?", false).await => {
            return Ok(false);
        }
        Some(_) => {}
        None => say(shown.trim_end()),
    }
    Trust::grant(paths, file, &entries)?;
    Ok(true)
}
