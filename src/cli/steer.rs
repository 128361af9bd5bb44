//! Commands that steer the running daemon: `refresh`, `reload` and `restart`.

use anyhow::Result;
use serde_json::Value;

use super::Format;
use super::client::{Client, server_path};
use super::exit::Exit;
use super::output::{
    Tone, cell, print, print_json, rows, say, tell, tell_problems, texts, with_progress,
};
use crate::config::Paths;
use crate::wording::{count, visible};

#[derive(clap::Args)]
pub struct ReloadOptions {
    /// Restart every enabled server, changed or not
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub format: Format,
}

pub async fn refresh(format: Format, paths: &Paths) -> Result<()> {
    let reply: Value =
        with_progress("listing tools", Client::connect(paths).await?.post("/admin/refresh", ""))
            .await?;
    match format.json {
        true => print_json(&reply),
        false => print(format_args!("tools: {}", reply["tool_count"])),
    }
    let errors = reply["errors"].as_object().into_iter().flatten();
    match errors
        .map(|(server, error)| format!("{server}: {}", cell(error)))
        .collect::<Vec<_>>()
        .join("\n")
    {
        errors if errors.is_empty() => Ok(()),
        errors => Err(Exit::ServerFailed.because(errors)),
    }
}

/// A server that is down does not fail this, or systemd would count the whole reload as failed.
pub async fn reload(ReloadOptions { all, format }: ReloadOptions, paths: &Paths) -> Result<()> {
    let (mut client, route) = (Client::connect(paths).await?, format!("/admin/reload?all={all}"));
    let reply: Value = with_progress("reloading", client.post(&route, "")).await?;
    match format.json {
        true => print_json(&reply),
        false => print_changes(&reply),
    }
    let servers = rows(&reply, "servers");
    for server in servers.iter().filter(|server| server["error"].is_string()) {
        tell(Tone::Bad, &visible(&cell(&server["name"])), &cell(&server["error"]));
    }
    tell_problems(&reply);
    if all && !format.json {
        say_what_is_ready(servers);
    }
    Ok(())
}

fn print_changes(reply: &Value) {
    for change in ["added", "removed", "restarted", "unchanged"] {
        let names: Vec<_> = texts(&reply[change]).map(visible).collect();
        if !names.is_empty() {
            print(format_args!("{change}: {}", names.join(", ")));
        }
    }
}

fn say_what_is_ready(servers: &[Value]) {
    let ready = servers.iter().filter(|server| server["state"] == "ready");
    let tools: u64 = ready.clone().filter_map(|server| server["tool_count"].as_u64()).sum();
    let (servers, tools) = (count(ready.count(), "server"), count(tools as usize, "tool"));
    say(format_args!("Connected to {servers} with {tools}."));
}

pub async fn restart(name: &str, format: Format, paths: &Paths) -> Result<()> {
    let mut client = Client::connect(paths).await?;
    let restart = async {
        client.post::<Value>(&server_path(name, "/restart"), "").await?;
        client.settled(name).await
    };
    let server = with_progress(&format!("restarting {name}"), restart).await?;
    let error = server["error"].as_str();
    // Its state may be `starting` again already.
    let outcome = if error.is_some() { "did not start".into() } else { cell(&server["state"]) };
    match format.json {
        true => print_json(&server),
        false => print(format_args!("{}: {outcome}", visible(name))),
    }
    error.map_or(Ok(()), |error| Err(Exit::ServerFailed.because(error)))
}
