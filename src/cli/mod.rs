//! The command line.
//!
//! Invariant: data goes to standard output, and everything else to standard error.

mod client;
mod permissions;
mod prompt;
mod serve;
mod steer;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::{Config, Decision, Flags, Paths};
use crate::supervisor::reaper;

/// Gives any OpenAI client the tools of all your MCP servers.
#[derive(Parser)]
#[command(name = "toolmux", version)]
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
    /// Print the key that clients use as their API key
    Key,
    /// Answer the calls that wait for approval
    Approve(permissions::ApproveOptions),
    /// Let the matching tools run without asking
    Allow(permissions::RuleOptions),
    /// Never let the matching tools run
    Deny(permissions::RuleOptions),
    /// Have the daemon read its configuration again
    Reload(steer::ReloadOptions),
    #[command(name = reaper::COMMAND, hide = true)]
    Reap { mark: String },
}

pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    if let Command::Reap { mark } = command {
        reaper::run(mark);
        return ExitCode::SUCCESS;
    }
    // One thread serves everything: the work between two waits is microseconds long, and handing
    // it to another core would cost more than doing it.
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome =
                runtime.block_on(async { run(command, Paths::discover(config.as_deref())?).await });
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            error.chain().skip(1).for_each(|cause| eprintln!("  cause: {cause}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, paths: Paths) -> Result<()> {
    match command {
        Command::Serve(options) => serve::run(options, &paths).await,
        Command::Key => {
            println!("{}", Config::load(&paths, &Flags::default())?.owner_key.expose());
            Ok(())
        }
        Command::Approve(options) => permissions::approve(options, &paths).await,
        Command::Allow(options) => permissions::write_rule(options, Decision::Allow, &paths).await,
        Command::Deny(options) => permissions::write_rule(options, Decision::Deny, &paths).await,
        Command::Reload(options) => steer::reload(options, &paths).await,
        Command::Reap { .. } => unreachable!("the reaper runs without a runtime"),
    }
}
