//! `toolmux trust`: shows what a project's file would run, and lets it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::exit::Exit;
use super::output::{cell, say};
use super::prompt::Terminal;
use super::target::Target;
use crate::config::foreign::{Entry, Place, ServerFile};
use crate::config::{Paths, Secrets, Trust, edit, scope_file};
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
        .map(|(name, entry)| format!("  {}\n", describe_whole(name, entry)))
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

/// An entry of the user's own on one line, without its secrets.
pub fn describe(name: &str, entry: &Entry) -> String {
    let (value, words) = (entry.value(), words(entry));
    let mut secrets = Secrets::default();
    secrets.add_from_arguments(
        &words.iter().flat_map(|word| word.split(' ')).map(String::from).collect::<Vec<_>>(),
    );
    secrets.add_from_arguments(&words);
    let variables: Vec<_> =
        value["env"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let variables = if variables.is_empty() {
        String::new()
    } else {
        format!("  (with {})", variables.join(", "))
    };
    let off =
        if value["enabled"] == false || value["disabled"] == true { "  (disabled)" } else { "" };
    let folder = value["cwd"].as_str().map(|cwd| format!("  (in {cwd})")).unwrap_or_default();
    visible(&format!("{name}: {}{variables}{folder}{off}", secrets.mask(&words.join(" "))))
}

/// A stranger's entry with nothing left out: a variable can run code as well as a command can.
fn describe_whole(name: &str, entry: &Entry) -> String {
    let rest =
        entry.fields.iter().filter(|(key, _)| !["command", "args", "url"].contains(&key.as_str()));
    let rest: String =
        rest.map(|(key, value)| format!("\n      {key}: {}", visible(&cell(value)))).collect();
    visible(&format!("{name}: {}", words(entry).join(" "))) + &rest
}

fn words(entry: &Entry) -> Vec<String> {
    let value = entry.value();
    let args = value["args"].as_array().into_iter().flatten().map(cell);
    value.get("command").or(value.get("url")).map(cell).into_iter().chain(args).collect()
}
