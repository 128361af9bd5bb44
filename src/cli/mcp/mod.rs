//! `toolmux mcp`: an MCP server on standard input and output.

mod ask;
mod bridge;
mod settings;
mod stdio;
mod turn;

use anyhow::Result;
use clap::Args;

use crate::config::Paths;

#[derive(Args)]
pub struct Options {
    /// Serve only this server, under its own names
    server: Option<String>,
    /// Serve the whole agent as one tool, `ask_toolmux`
    #[arg(long, conflicts_with = "server")]
    ask: bool,
    /// Serve a search in place of the list of tools
    #[arg(long, conflicts_with = "ask")]
    search: bool,
}

pub async fn run(options: Options, paths: &Paths) -> Result<()> {
    match options.ask {
        true => ask::run(paths).await,
        false => bridge::run(options.server, options.search, paths).await,
    }
}
