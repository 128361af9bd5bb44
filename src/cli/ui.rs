//! `toolmux ui`: opens the dashboard with a ticket, so that the owner key is in no address.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use super::browser::{self, Handoff};
use super::client::Client;
use super::output::{print, say, with_progress};
use crate::config::Paths;

#[derive(clap::Args)]
pub struct Options {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

#[derive(Deserialize)]
struct Ticket {
    url: String,
    expires_in_secs: u64,
}

pub async fn run(options: Options, paths: &Paths) -> Result<()> {
    let ticket: Ticket = Client::connect(paths).await?.post("/admin/tickets", "").await?;
    let (link, life) = (Url::parse(&ticket.url)?, Duration::from_secs(ticket.expires_in_secs));
    if options.no_browser || !open_in_browser(&link, life).await? {
        let minutes = life.as_secs() / 60;
        say(format_args!(
            "Open this link within {minutes} minutes. It signs in one browser, once:"
        ));
        print(link);
    }
    Ok(())
}

/// False if there is no browser.
async fn open_in_browser(link: &Url, life: Duration) -> Result<bool> {
    let handoff = Handoff::bind().await.context("could not listen for the browser")?;
    if !browser::open(handoff.as_ref().map_or(link, |handoff| &handoff.address)) {
        return Ok(false);
    }
    let page = &link[..url::Position::AfterQuery];
    say(format_args!("Opening {page}. If no page comes up, run `toolmux ui --no-browser`."));
    if let Some(handoff) = handoff {
        let redirected = timeout(life, handoff.redirect_to(link));
        with_progress("waiting for the browser", redirected)
            .await
            .ok()
            .context("no browser came")??;
    }
    Ok(true)
}
