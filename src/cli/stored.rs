//! Commands about what is stored: `key`, `grants` and `history`. They need no daemon.

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use super::Format;
use super::client::{Client, segment};
use super::output::{Tone, cell, print, print_json, print_table, rows, say, texts, warn};
use crate::config::{Approver, Paths};
use crate::json::Raw;
use crate::store::KeySettings;
use crate::{daemon, files};

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Make a key for one app, and print it. It cannot be shown again
    Add {
        name: String,
        /// The one model that the key may use
        #[arg(long)]
        profile: Option<String>,
        /// Who answers when a call needs approval [default: the profile's choice, else owner]
        #[arg(long)]
        approvals: Option<Approver>,
        /// Show tool calls as reasoning [default: the profile's choice, else with --approvals chat]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        activity: Option<bool>,
    },
    /// Show the app keys
    List(Format),
    /// Revoke an app key, and its grants
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct GrantsOptions {
    /// Take back the grant with this id
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
pub enum HistoryCommand {
    /// Show the latest calls
    Calls {
        #[arg(long, short = 'n', default_value = "20")]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Erase every remembered run, the audit log and what was typed in `chat`. Keys and grants stay
    Clear,
}

pub async fn key(command: KeyCommand, paths: &Paths) -> Result<()> {
    match command {
        KeyCommand::Add { name, profile, approvals, activity } => {
            let settings = Raw::of(&KeySettings { name, profile, approvals, activity });
            print(cell(
                &Client::ask_store(paths, Method::POST, "/admin/keys", settings.as_str()).await?["key"],
            ));
            Ok(())
        }
        KeyCommand::List(format) => {
            show(paths, "keys", "", ["NAME", "PROFILE", "APPROVALS", "CREATED"], format).await
        }
        KeyCommand::Revoke { name } => {
            delete(paths, &format!("keys/{}", segment(&name)), "Revoked.").await
        }
    }
}

pub async fn grants(GrantsOptions { revoke, format }: GrantsOptions, paths: &Paths) -> Result<()> {
    match revoke {
        Some(id) => delete(paths, &format!("grants/{}", segment(&id)), "Revoked.").await,
        None => {
            show(paths, "grants", "", ["ID", "CALLER", "SERVER", "TOOL", "CREATED"], format).await
        }
    }
}

pub async fn history(command: HistoryCommand, paths: &Paths) -> Result<()> {
    match command {
        HistoryCommand::Calls { limit, format } => {
            show(
                paths,
                "calls",
                &format!("?limit={limit}"),
                ["TIME", "CALLER", "SERVER", "TOOL", "STATUS", "ARGUMENTS"],
                format,
            )
            .await
        }
        HistoryCommand::Clear => {
            // Here too, because a daemon that is running may be older, or have another state folder.
            files::remove(&daemon::typed_lines_file(paths))
                .context("could not erase what was typed in `chat`")?;
            delete(paths, "history", "Erased all runs, the audit log and what was typed in `chat`.")
                .await
        }
    }
}

/// A table whose headings are the names of the route's members.
async fn show<const N: usize>(
    paths: &Paths,
    what: &str,
    query: &str,
    headings: [&str; N],
    format: Format,
) -> Result<()> {
    let reply = Client::ask_store(paths, Method::GET, &format!("/admin/{what}{query}"), "").await?;
    let row = |item: &Value| {
        headings.map(|heading| match (heading, cell(&item[heading.to_lowercase()])) {
            ("TIME" | "CREATED", time) => (
                Tone::Faint,
                time.split_once('.').map_or(time.clone(), |(seconds, _)| format!("{seconds}Z")),
            ),
            ("STATUS", status) => (Tone::of(&status), status),
            (_, text) => (Tone::Plain, text),
        })
    };
    match rows(&reply, what) {
        _ if format.json => print_json(&reply),
        [] => say(format_args!("There are no {what}.")),
        items => print_table(headings, items.iter().map(row)),
    }
    Ok(())
}

async fn delete(paths: &Paths, what: &str, done: &str) -> Result<()> {
    let reply = Client::ask_store(paths, Method::DELETE, &format!("/admin/{what}"), "").await?;
    say(done);
    texts(&reply["damaged_files"])
        .for_each(|file| warn(&format!("{file} still holds older history; delete it yourself")));
    Ok(())
}
