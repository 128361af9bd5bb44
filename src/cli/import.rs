//! `toolmux import`: finds other clients' servers, shows them, and takes them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::describe;
use super::exit::Exit;
use super::output::{Tone, note, print, say, tell_error};
use super::prompt::Terminal;
use super::saving::{Saving, names_a_server};
use super::target::Target;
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
    if plan.servers.is_empty() && !plan.has_broken_file {
        say("There is nothing to import. Name a file, or add a server with `toolmux add`.");
    }
    if !plan.servers.is_empty() && !options.dry_run {
        let question = format!("Take {}?", count(plan.servers.len(), "server"));
        if !options.yes
            && let Some(terminal) = Terminal::open()
            && !terminal.confirm("", &question, true).await
        {
            return Err(Exit::Denied.because("nothing was imported"));
        }
        take(&plan, &options, target).await?;
    }
    if plan.has_broken_file {
        return Err(
            Exit::InvalidConfig.because("a file could not be read; its servers were left out")
        );
    }
    Ok(())
}

/// Reads the files, and shows what would be taken from each.
fn survey(options: &Options, config: &Config) -> Result<Plan> {
    let (paths, mut plan) = (&config.paths, Plan::default());
    let project = paths.project.as_deref().filter(|_| !options.link);
    for (client, file) in files_to_read(options, paths)? {
        let found = match ServerFile::read(&Place { file: &file, paths, project }) {
            Ok(found) => found,
            Err(error) => {
                tell_error(&with_causes(&error));
                plan.has_broken_file = true;
                continue;
            }
        };
        let (heading, found) = match (client, found) {
            (None, None) => {
                return Err(
                    Exit::NotFound.because(format!("{} is missing or empty", file.display()))
                );
            }
            (None, Some(found)) => (file.display().to_string(), found),
            (Some(client), Some(found)) if found.has_section => {
                (format!("{client} {}", file.display()), found)
            }
            // Most editors' settings have nothing to do with MCP.
            (Some(_), _) => continue,
        };
        print(Tone::Heading.paint(&heading));
        plan.consider(&file, found, options, config);
    }
    if options.files.is_empty() {
        point_out_project_files(paths);
    }
    Ok(plan)
}

/// Each with the name of its client, unless the user has named the file.
fn files_to_read(options: &Options, paths: &Paths) -> Result<Vec<(Option<&'static str>, PathBuf)>> {
    if options.files.is_empty() {
        let known = user_files(&paths.home, &paths.config_home);
        return Ok(known.into_iter().map(|(client, file)| (Some(client), file)).collect());
    }
    options.files.iter().map(|file| Ok((None, std::path::absolute(file)?))).collect()
}

/// They can come from anybody, so they are taken only when named.
fn point_out_project_files(paths: &Paths) {
    let Some(project) = paths.project.as_ref().filter(|project| **project != paths.home) else {
        return;
    };
    for file in project_files(project).filter(|file| file.is_file()) {
        note(&format!(
            "to take this project's servers too, run `toolmux import {}`",
            file.display()
        ));
    }
}

impl Plan {
    fn consider(&mut self, file: &Path, found: ServerFile, options: &Options, config: &Config) {
        let leave_out = |why: &str| print(Tone::Faint.paint(&format!("  - {}", visible(why))));
        let before = self.servers.len();
        for (name, entry) in found.entries {
            match self.obstacle(&name, &entry, options, config) {
                Some(why) => leave_out(&format!("{name}: left out, because {why}")),
                None => {
                    show_taken(&name, &entry, options);
                    self.servers.insert(name, entry);
                }
            }
        }
        found.notes.iter().for_each(|why| leave_out(why));
        if self.servers.len() > before {
            self.files.push(file.into());
        }
    }

    fn obstacle(
        &self,
        name: &str,
        entry: &Entry,
        options: &Options,
        config: &Config,
    ) -> Option<String> {
        const CLASH: &str = "another file above has a different server of that name; \
            `toolmux add-json` takes it under another";
        Some(match (&entry.fault, self.servers.get(name), config.servers.get(name)) {
            (Some(fault), ..) => fault.clone(),
            _ if !names_a_server(entry) => "it has no `command` or `url`".into(),
            (_, Some(earlier), _) if earlier.fields == entry.fields => {
                "it is the same as above".into()
            }
            (_, Some(_), _) => CLASH.into(),
            (.., Some(ours)) if !options.saving.force => {
                format!("{} has a server of that name", ours.source.path.display())
            }
            _ => return None,
        })
    }
}

fn show_taken(name: &str, entry: &Entry, options: &Options) {
    print(format_args!("  {} {}", Tone::Good.paint("+"), describe::in_brief(name, entry)));
    entry.notes.iter().for_each(|note| print(format_args!("      {}", visible(note))));
    if !entry.approved.is_empty() && !options.with_approvals {
        print(
            "      calls that its file approves beforehand will be asked about, unless you pass --with-approvals",
        );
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
