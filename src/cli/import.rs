//! `toolmux import`: finds other clients' servers, shows them, and takes them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::add::Saving;
use super::exit::Exit;
use super::output::{Tone, print, say, tell};
use super::prompt::Terminal;
use super::target::Target;
use super::trust::describe;
use crate::config::foreign::{Entry, Place, ServerFile, project_files, user_files};
use crate::config::{Config, Decision, Paths, Pattern, edit};
use crate::wording::{count, visible, with_causes};

#[derive(clap::Args)]
pub struct Options {
    /// The files to read [default: those of Claude Desktop, Claude Code, Cursor, VS Code, Windsurf, Cline, Gemini CLI, Codex, opencode and Zed]
    files: Vec<PathBuf>,
    /// Only show what would be taken
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Follow the files live through `include`, instead of copying their servers
    #[arg(long, conflicts_with = "scope")]
    link: bool,
    /// Also allow the tools that the files let run unasked
    #[arg(long)]
    with_approvals: bool,
    #[command(flatten)]
    saving: Saving,
}

#[derive(Default)]
struct Plan {
    servers: IndexMap<String, Entry>,
    files: Vec<PathBuf>,
    has_broken_file: bool,
}

pub async fn run(options: Options, paths: Paths) -> Result<()> {
    let target = Target::find(paths).await?;
    let plan = survey(&options, &target.config()?)?;
    let outcome = match plan.servers.len() {
        0 if plan.has_broken_file => Ok(()),
        0 => {
            say("There is nothing to import. Name a file, or add a server with `toolmux add`.");
            Ok(())
        }
        _ if options.dry_run => Ok(()),
        found => match Terminal::open().filter(|_| !options.yes) {
            Some(terminal)
                if !terminal
                    .confirm("", &format!("Take {}?", count(found, "server")), true)
                    .await =>
            {
                Err(Exit::Denied.because("nothing was imported"))
            }
            _ => take(&plan, &options, target).await,
        },
    };
    match plan.has_broken_file {
        true => {
            outcome
                .and(Err(Exit::InvalidConfig
                    .because("a file could not be read; its servers were left out")))
        }
        false => outcome,
    }
}

fn survey(options: &Options, config: &Config) -> Result<Plan> {
    let paths = &config.paths;
    let named = options
        .files
        .iter()
        .map(|file| Ok(("", std::path::absolute(file)?)))
        .collect::<Result<Vec<_>>>()?;
    let files = if named.is_empty() { user_files(&paths.home, &paths.config_home) } else { named };
    let mut plan = Plan::default();
    for (client, file) in &files {
        let project = paths.project.as_deref().filter(|_| !options.link);
        match ServerFile::read(&Place { file, paths, project }) {
            Ok(None) if client.is_empty() => {
                return Err(
                    Exit::NotFound.because(format!("{} is missing or empty", file.display()))
                );
            }
            // Most editors' settings have nothing to do with MCP.
            Ok(found)
                if !client.is_empty() && found.as_ref().is_none_or(|found| !found.has_section) => {}
            Ok(found) => {
                print(Tone::Heading.paint(format!("{client} {}", file.display()).trim_start()));
                plan.consider(file, found.unwrap_or_default(), options, config);
            }
            Err(error) => {
                tell(Tone::Bad, "error", &with_causes(&error));
                plan.has_broken_file = true;
            }
        }
    }
    // A project's files can come from anybody, so they are taken only when named.
    let project =
        paths.project.iter().filter(|project| **project != paths.home && options.files.is_empty());
    for file in project.flat_map(|project| project_files(project)).filter(|file| file.is_file()) {
        tell(
            Tone::Faint,
            "note",
            &format!("to take this project's servers too, run `toolmux import {}`", file.display()),
        );
    }
    Ok(plan)
}

impl Plan {
    fn consider(&mut self, file: &Path, found: ServerFile, options: &Options, config: &Config) {
        let before = self.servers.len();
        for (name, entry) in found.entries {
            let obstacle = match (&entry.fault, self.servers.get(&name), config.servers.get(&name))
            {
                (Some(fault), ..) => Some(fault.clone()),
                _ if !["command", "url"].iter().any(|key| entry.fields.contains_key(*key)) => Some("it has no `command` or `url`".into()),
(_, Some(earlier), _) if earlier.fields == entry.fields => {
                    Some("it is the same as above".into())
                }
                (_, Some(_), _) => {
                    Some("another file above has a different server of that name; `toolmux add-json` takes it under another".into())
                }
                (.., Some(ours)) if !options.saving.force => {
                    Some(format!("{} has a server of that name", ours.source.path.display()))
                }
                _ => None,
            };
            if let Some(obstacle) = obstacle {
                print(
                    Tone::Faint
                        .paint(&visible(&format!("  - {name}: left out, because {obstacle}"))),
                );
                continue;
            }
            print(format_args!("  {} {}", Tone::Good.paint("+"), describe(&name, &entry)));
            let approvals = (!entry.approved.is_empty() && !options.with_approvals)
                .then(|| "calls that its file approves beforehand will be asked about, unless you pass --with-approvals".to_owned());
            entry
                .notes
                .iter()
                .chain(&approvals)
                .for_each(|note| print(format_args!("      {}", visible(note))));
            self.servers.insert(name, entry);
        }
        found
            .notes
            .iter()
            .for_each(|note| print(Tone::Faint.paint(&format!("  - {}", visible(note)))));
        self.files.extend((self.servers.len() > before).then(|| file.to_owned()));
    }
}

async fn take(plan: &Plan, options: &Options, target: Target) -> Result<()> {
    let settings = &target.paths.config;
    for (name, entry) in plan.servers.iter().filter(|_| options.with_approvals) {
        for tool in &entry.approved {
            edit::set_rule(
                settings,
                &format!("mcp__{}__{tool}", Pattern::from_foreign(name)),
                Decision::Allow,
            )?;
        }
    }
    if !options.link {
        let entries =
            plan.servers.iter().map(|(name, entry)| (name.clone(), entry.value())).collect();
        return options.saving.save(entries, target).await;
    }
    // A later file is the stronger, and it is the first that was shown as taken.
    plan.files.iter().rev().try_for_each(|file| edit::add_include(settings, file))?;
    say(format_args!(
        "Added {} to `include` in {}.",
        count(plan.files.len(), "file"),
        settings.display()
    ));
    options.saving.start(&plan.servers.keys().cloned().collect::<Vec<_>>(), target).await
}
