//! Commands that steer the running daemon.

use anyhow::Result;
use serde_json::Value;

use super::client::Client;
use crate::config::Paths;
use crate::wording::visible;

#[derive(clap::Args)]
pub struct ReloadOptions {
    /// Restart every enabled server, changed or not
    #[arg(long)]
    all: bool,
}

pub async fn reload(options: ReloadOptions, paths: &Paths) -> Result<()> {
    let reply: Value = Client::connect(paths)
        .await?
        .post(&format!("/admin/reload?all={}", options.all), "")
        .await?;
    let texts = |key: &str| {
        reply[key]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(visible)
            .collect::<Vec<_>>()
    };
    for change in ["added", "removed", "restarted", "unchanged"] {
        if !texts(change).is_empty() {
            println!("{change}: {}", texts(change).join(", "));
        }
    }
    texts("warnings").iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
