//! A command.

use crate::config::Paths;

#[derive(clap::Args)]
pub struct Options {}

pub async fn run(_: Options, _: &Paths) -> anyhow::Result<()> {
    Ok(())
}
