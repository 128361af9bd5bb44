//! The command line.
//!
//! Invariant: data goes to standard output, and everything else to standard error.

mod add;
mod browser;
mod call;
mod chat;
mod client;
mod describe;
mod doctor;
mod exit;
mod import;
mod login;
mod look;
mod mcp;
mod output;
mod permissions;
mod prompt;
mod question;
mod saving;
mod serve;
mod service;
mod steer;
mod stored;
mod switch;
mod target;
mod trust;
mod ui;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{self, Config, Decision, Paths};
use crate::script;
use crate::supervisor::{reaper, sandbox};

/// Gives any OpenAI client the tools of all your MCP servers
#[derive(Parser)]
#[command(name = "toolmux", version, after_long_help = exit::HELP)]
struct Cli {
    /// The settings file [default: ~/.config/toolmux/config.toml]
    #[arg(long, global = true, env = "TOOLMUX_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve(serve::Options),
    /// Talk to a model that has your tools
    Chat(chat::Options),
    /// Open the dashboard, signed in
    Ui(ui::Options),
    /// Print the owner's key, or manage the keys of apps
    Key {
        #[command(subcommand)]
        command: Option<stored::KeyCommand>,
    },
    /// Show the servers and their state
    List(Format),
    /// Show one server
    Get(Named<Format>),
    /// Show the tools
    Tools(look::ToolsOptions),
    /// Show what a server has recently printed
    Logs(Named<Format>),
    /// Call a tool
    Call(call::Options),
    /// Be an MCP server on standard input and output, for clients that only start commands
    Mcp(mcp::Options),
    /// Add a server, and see whether it starts
    Add(add::Options),
    /// Add a server from the JSON in its documentation
    AddJson(add::json::Options),
    /// Take over the servers of your other MCP clients
    Import(import::Options),
    /// Remove a server
    Remove(Named<switch::ScopeFilter>),
    /// Switch a server on
    Enable(Named<switch::ScopeFilter>),
    /// Switch a server off
    Disable(Named<switch::ScopeFilter>),
    /// Let the servers in a project's file run
    Trust(trust::Options),
    /// Have every server list its tools again
    Refresh(Format),
    /// Have the daemon read its configuration again
    Reload(steer::ReloadOptions),
    /// Restart a server
    Restart(Named<Format>),
    /// Log in to a remote server
    Login(Named<login::Options>),
    /// Forget the login to a remote server
    Logout {
        /// The server's name
        name: String,
    },
    /// Answer the calls that wait for approval
    Approve(permissions::ApproveOptions),
    /// Let the matching tools run without asking
    Allow(permissions::RuleOptions),
    /// Never let the matching tools run
    Deny(permissions::RuleOptions),
    /// Show the standing `always` answers, or take one back
    Grants(stored::GrantsOptions),
    /// Show the calls that were made, or erase all history
    #[command(subcommand)]
    History(stored::HistoryCommand),
    /// Check the configuration, without starting anything
    Check(Format),
    /// Find out what is wrong, and how to fix it
    Doctor(Format),
    /// Run toolmux as a systemd user service
    #[command(subcommand)]
    Service(service::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    Man { folder: Option<PathBuf> },
    /// Print the JSON Schema of config.toml, for editors
    Schema,
}

#[derive(Args, Clone, Copy)]
struct Format {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Named<T: Args> {
    /// The server's name
    name: String,
    #[command(flatten)]
    options: T,
}

pub fn main() -> ExitCode {
    if let Some(exit) = run_as_helper() {
        return exit;
    }
    let Cli { config, command } = Cli::parse();
    // One thread serves everything: the work between two waits is microseconds long, and handing
    // it to another core would cost more than doing it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    exit::report(runtime.map_err(Into::into).and_then(|runtime| {
        let outcome =
            runtime.block_on(async { run(command, Paths::discover(config.as_deref())?).await });
        runtime.shutdown_background();
        outcome
    }))
}

/// Our own helper processes, which stay smaller for never building the command line's parser.
fn run_as_helper() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    match words.next()?.to_str()? {
        reaper::COMMAND => {
            Some(reaper::run(words.next().unwrap_or_default().to_string_lossy().into()))
        }
        sandbox::COMMAND => Some(sandbox::run()),
        script::process::COMMAND => Some(script::process::run()),
        _ => None,
    }
}

async fn run(command: Command, paths: Paths) -> Result<()> {
    match command {
        Command::Serve(options) => serve::run(options, paths).await?,
        Command::Chat(options) => chat::run(options, &paths).await?,
        Command::Ui(options) => ui::run(options, &paths).await?,
        Command::Key { command: Some(command) } => stored::key(command, &paths).await?,
        Command::Grants(options) => stored::grants(options, &paths).await?,
        Command::History(command) => stored::history(command, &paths).await?,
        Command::Key { command: None } => output::print(Config::find_owner_key(&paths)?.expose()),
        Command::List(format) => look::list(format, &paths).await?,
        Command::Get(Named { name, options }) => look::get(&name, options, &paths).await?,
        Command::Tools(options) => look::tools(options, &paths).await?,
        Command::Logs(Named { name, options }) => look::logs(&name, options, &paths).await?,
        Command::Call(options) => call::run(options, &paths).await?,
        Command::Mcp(options) => mcp::run(options, &paths).await?,
        Command::Add(options) => add::run(options, paths).await?,
        Command::AddJson(options) => add::json::run(options, paths).await?,
        Command::Import(options) => import::run(options, paths).await?,
        Command::Remove(Named { name, options }) => switch::remove(&name, options, paths).await?,
        Command::Enable(Named { name, options }) => {
            switch::set_enabled(&name, true, options, paths).await?
        }
        Command::Disable(Named { name, options }) => {
            switch::set_enabled(&name, false, options, paths).await?
        }
        Command::Trust(options) => trust::run(options, paths).await?,
        Command::Refresh(format) => steer::refresh(format, &paths).await?,
        Command::Reload(options) => steer::reload(options, &paths).await?,
        Command::Restart(Named { name, options }) => steer::restart(&name, options, &paths).await?,
        Command::Login(Named { name, options }) => login::login(&name, options, paths).await?,
        Command::Logout { name } => login::logout(&name, paths).await?,
        Command::Approve(options) => permissions::approve(options, &paths).await?,
        Command::Allow(options) => permissions::write_rule(options, Decision::Allow, paths).await?,
        Command::Deny(options) => permissions::write_rule(options, Decision::Deny, paths).await?,
        Command::Check(format) => doctor::check(format, &paths)?,
        Command::Doctor(format) => doctor::run(format, paths).await?,
        Command::Service(command) => service::run(command, paths).await?,
        Command::Completions { shell } => print_completions(shell),
        Command::Man { folder } => manual(folder)?,
        Command::Schema => output::print_json(&config::schema()),
    }
    Ok(())
}

fn print_completions(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolmux", &mut script);
    output::print(String::from_utf8_lossy(&script));
}

fn manual(folder: Option<PathBuf>) -> Result<()> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page)?;
        output::print(String::from_utf8_lossy(&page).trim_end());
        return Ok(());
    };
    let written = std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
    written.with_context(|| format!("could not write the pages into {}", folder.display()))
}
