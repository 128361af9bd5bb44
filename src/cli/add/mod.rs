//! Commands that edit one server's entry: `add`, `add-json`, `remove`, `enable` and `disable`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::exit::Exit;
use super::output::say;
use super::prompt::Terminal;
use super::target::Target;
use crate::config::foreign::{Place, ServerFile};
use crate::config::{Paths, Scope, Source, edit, scope_file};
use crate::wording::{did_you_mean, visible};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ScopeName {
    /// config.toml, for everywhere
    User,
    /// The JSON file of the working directory
    Local,
}

#[derive(clap::Args)]
pub struct ScopeFilter {
    /// Only if the entry is in this scope
    #[arg(long, short)]
    scope: Option<ScopeName>,
}

#[derive(clap::Args)]
pub struct Saving {
    /// Where to write it
    #[arg(long, short, default_value = "user")]
    scope: ScopeName,
    /// Replace a server of the same name
    #[arg(long)]
    pub force: bool,
    /// Only write the entry, without seeing whether it starts
    #[arg(long)]
    no_start: bool,
}

#[derive(clap::Args)]
#[command(
    override_usage = "toolmux add [OPTIONS] [NAME] [-- COMMAND...]\n       toolmux add time -- uvx mcp-server-time"
)]
pub struct AddOptions {
    /// What to call it [default: after its command]
    name: Option<String>,
    /// A variable for the server, as NAME=VALUE, or as NAME to pass on toolmux's own; may be repeated
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Where a remote server is, instead of a command
    #[arg(long, conflicts_with = "command")]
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

#[derive(clap::Args)]
pub struct AddJsonOptions {
    /// What to call it
    name: String,
    /// Its entry in any client's spelling, alone or in a whole file; - reads standard input
    json: String,
    #[command(flatten)]
    saving: Saving,
}

pub async fn add(mut options: AddOptions, paths: Paths) -> Result<()> {
    options.command.extend(options.url.take());
    if options.command.is_empty() {
        ask_for_the_rest(&mut options).await?;
    }
    let AddOptions { name, env, header, cwd, lazy, saving, command, .. } = options;
    let mut entry = match &command[..] {
        [url] if url.contains("://") => json!({"url": url}),
        _ => json!({"command": command[0], "args": command[1..]}),
    };
    for header in &header {
        let (name, value) = header
            .split_once(':')
            .ok_or_else(|| Exit::Usage.because("a header is written 'Name: value'"))?;
        entry["headers"][name.trim()] = value.trim().into();
    }
    for variable in &env {
        let (name, value) = variable
            .split_once('=')
            .map_or((&**variable, format!("${variable}")), |(name, value)| (name, value.into()));
        entry["env"][name] = value.into();
    }
    // The daemon runs elsewhere, where a path that is relative to here would lead nowhere.
    let is_relative = |word: &String| {
        word.contains(['.', '/']) && Path::new(word).is_relative() && Path::new(word).exists()
    };
    let needs_here = saving.scope == ScopeName::User && command.iter().any(is_relative);
    if let Some(cwd) = cwd.or(needs_here.then(|| ".".into())) {
        entry["cwd"] = std::path::absolute(cwd)?.display().to_string().into();
    }
    if lazy {
        entry["lazy"] = true.into();
    }
    saving
        .save(
            vec![(name.unwrap_or_else(|| name_after(&command)), entry)],
            Target::find(paths).await?,
        )
        .await
}

async fn ask_for_the_rest(options: &mut AddOptions) -> Result<()> {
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

/// `npx -y @modelcontextprotocol/server-filesystem@1 ~/notes` is `filesystem`.
fn name_after(command: &[String]) -> String {
    const RUNNERS: [&str; 14] = [
        "npx", "uvx", "uv", "bunx", "pnpm", "dlx", "pipx", "node", "deno", "python", "python3",
        "docker", "podman", "run",
    ];
    if let Some(host) =
        command[0].parse::<url::Url>().ok().and_then(|url| url.domain().map(String::from))
    {
        return host.rsplit('.').nth(1).unwrap_or(&host).into();
    }
    let is_runner = |word: &str| RUNNERS.contains(&word.rsplit('/').next().unwrap_or(word));
    let program = command
        .iter()
        .find(|word| !word.starts_with('-') && !is_runner(word))
        .unwrap_or(&command[0]);
    let names = program.rsplit('/').map(|part| {
        let stem =
            part.trim_start_matches('@').split(['@', ':', '=', '.']).next().unwrap_or_default();
        let words = stem
            .split(['-', '_'])
            .filter(|word| !["mcp", "server", "index", "main", "dist", "build", ""].contains(word));
        words.collect::<Vec<_>>().join("-")
    });
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("server".into())
}

pub async fn add_json(
    AddJsonOptions { name, json, saving }: AddJsonOptions,
    paths: Paths,
) -> Result<()> {
    let text = if json == "-" { std::io::read_to_string(std::io::stdin())? } else { json };
    let file = std::path::absolute("the JSON")?;
    let mut found = ServerFile::from_snippet(
        &name,
        &text,
        &Place { file: &file, paths: &paths, project: None },
    )
    .map_err(|error| {
        Exit::Usage.because(error.to_string().replace(&file.display().to_string(), "the JSON"))
    })?;
    let entry = found
        .entries
        .shift_remove(&name)
        .or_else(|| found.entries.pop().filter(|_| found.entries.is_empty()).map(|(_, only)| only));
    let entry = entry.filter(|entry| {
        entry.fault.is_some()
            || ["command", "url"].iter().any(|key| entry.fields.contains_key(*key))
    });
    let entry =
        entry.ok_or_else(|| {
            Exit::Usage.because(found.notes.pop().unwrap_or(format!(
                "the JSON holds no entry with a `command` that could be `{name}`"
            )))
        })?;
    if let Some(fault) = entry.fault {
        return Err(Exit::Usage.because(fault));
    }
    entry.notes.iter().for_each(|note| say(visible(note)));
    saving.save(vec![(name, entry.value())], Target::find(paths).await?).await
}

impl Saving {
    pub async fn save(&self, entries: Vec<(String, Value)>, target: Target) -> Result<()> {
        let (config, paths) = (target.config()?, &target.paths);
        let source = match self.scope {
            ScopeName::User => Source { path: paths.config.clone(), scope: Scope::Settings },
            ScopeName::Local => {
                let project = std::env::current_dir()?;
                Source {
                    path: scope_file(&project).unwrap_or(project.join(".mcp.json")),
                    scope: Scope::Local,
                }
            }
        };
        let names: Vec<_> = entries.iter().map(|(name, _)| name.clone()).collect();
        let is_taken = |name: &&String| {
            config.servers.get(*name).is_some_and(|entry| entry.source.path == source.path)
        };
        if let Some(name) = names.iter().find(is_taken).filter(|_| !self.force) {
            return Err(Exit::Other.because(format!(
                "{} already has a server `{name}`; pass --force to replace it",
                source.path.display()
            )));
        }
        edit::put_servers(paths, &source, &entries)?;
        if source.scope == Scope::Settings
            && entries
                .iter()
                .any(|(_, entry)| entry["env"].is_object() || entry["headers"].is_object())
        {
            edit::make_private(&source.path)?;
        }
        say(format_args!("Wrote {} to {}.", visible(&names.join(", ")), source.path.display()));
        self.start(&names, target).await
    }

    pub async fn start(&self, names: &[String], mut target: Target) -> Result<()> {
        if self.no_start { target.reload().await } else { target.try_out(names).await }
    }
}

pub async fn remove(name: &str, filter: ScopeFilter, paths: Paths) -> Result<()> {
    let mut target = Target::find(paths).await?;
    let source = filter.source_of(name, &target)?;
    edit::remove_server(&source, name)?;
    say(format_args!("Removed {} from {}.", visible(name), source.path.display()));
    if let Some(weaker) = target.config()?.servers.get(name) {
        say(format_args!(
            "The server of that name in {} counts now.",
            weaker.source.path.display()
        ));
    }
    target.reload().await
}

pub async fn set_enabled(
    name: &str,
    enabled: bool,
    filter: ScopeFilter,
    paths: Paths,
) -> Result<()> {
    let mut target = Target::find(paths).await?;
    edit::set_enabled(&target.paths, &filter.source_of(name, &target)?, name, enabled)?;
    say(format_args!("{} {}.", if enabled { "Enabled" } else { "Disabled" }, visible(name)));
    if enabled && target.daemon.is_some() {
        target.try_out(&[name.into()]).await
    } else {
        target.reload().await
    }
}

impl ScopeFilter {
    fn source_of(&self, name: &str, target: &Target) -> Result<Source> {
        let project = target.paths.project.as_ref().filter(|_| self.scope != Some(ScopeName::User));
        let config = target.config_with(project.cloned())?;
        let local = project
            .and_then(|project| scope_file(project))
            .map(|path| Source { path, scope: Scope::Local });
        let source = match self.scope {
            // It may be there without counting, while it waits for trust.
            Some(ScopeName::Local) => local.filter(|local| {
                edit::read(&config.paths, local).is_ok_and(|file| file.entries.contains_key(name))
            }),
            _ => config.servers.get(name).map(|entry| entry.source.clone()),
        };
        let hint = || {
            did_you_mean(
                name,
                config.servers.keys().map(String::as_str).filter(|other| *other != name),
            )
        };
        source.ok_or_else(|| {
            Exit::NotFound.because(format!("there is no server named `{name}` here{}", hint()))
        })
    }
}
