//! `toolmux ui`: opens the dashboard with a ticket, so that the owner key is in no address.

use anyhow::Result;
use serde::Deserialize;
use url::Url;

use super::client::Client;
use super::login::open_browser;
use super::output::{print, say};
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
    let mut page = Url::parse(&ticket.url)?;
    if !options.no_browser && open_browser(&page) {
        page.set_fragment(None);
        say(format_args!("Opening {page}. If no page comes up, run `toolmux ui --no-browser`."));
    } else {
        let minutes = ticket.expires_in_secs / 60;
        say(format_args!(
            "Open this link within {minutes} minutes. It signs in one browser, once:"
        ));
        print(page);
    }
    Ok(())
}
