//! Commands that look: `list`, `get`, `tools` and `logs`.

use anyhow::Result;
use serde_json::Value;

use super::Format;
use super::client::{Client, not_running, segment, server_path};
use super::output::{
    Tone, cell, lines, note, print, print_json, print_table, rows, say, tell_error, tell_problems,
    texts, with_progress,
};
use crate::config::Paths;

#[derive(clap::Args)]
pub struct ToolsOptions {
    /// Only this server's
    server: Option<String>,
    /// Only those that a search for these words finds, best first
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// The most to show [default: 50 for a search, otherwise all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    format: Format,
}

/// Reads from the daemon, or else from the files and the cache.
async fn read(paths: &Paths, route: &str) -> Result<Value> {
    let mut client = Client::connect_or_stand_in(paths).await?;
    let reply = with_progress("waiting for servers to start", client.get(route)).await;
    // A server that is not found may be in a file that does not load.
    if reply.is_err()
        && let Ok(servers) = client.get::<Value>("/admin/servers").await
    {
        texts(&servers["errors"]).for_each(tell_error);
    }
    let mut reply = reply?;
    if client.is_stand_in() {
        note(&format!("{}. This is from the files and the cache.", not_running(paths)));
        show_as_stopped(&mut reply);
    }
    Ok(reply)
}

/// With no daemon, an idle server would not start when it is needed.
fn show_as_stopped(reply: &mut Value) {
    let servers = match reply.get_mut("servers").and_then(Value::as_array_mut) {
        Some(servers) => servers.as_mut_slice(),
        None => std::slice::from_mut(reply),
    };
    for server in servers.iter_mut().filter(|server| server["state"] == "idle") {
        server["state"] = "stopped".into();
    }
}

pub async fn list(format: Format, paths: &Paths) -> Result<()> {
    let reply = read(paths, "/admin/servers").await?;
    match rows(&reply, "servers") {
        _ if format.json => print_json(&reply),
        [] => say(
            "No servers yet. Take those of your other clients with `toolmux import`, or run `toolmux add`.",
        ),
        servers => print_table(
            ["NAME", "STATE", "TOOLS", "TOKENS", "MEMORY", "ERROR"],
            servers.iter().map(server_row),
        ),
    }
    tell_problems(&reply);
    Ok(())
}

fn server_row(server: &Value) -> [(Tone, String); 6] {
    let state = cell(&server["state"]);
    // How it ended, and the last thing that it said.
    let mut error =
        server["error"].as_str().unwrap_or_default().lines().filter(|line| !line.trim().is_empty());
    let error =
        [error.next(), error.next_back()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let plain = |key: &str| (Tone::Plain, cell(&server[key]));
    [
        plain("name"),
        (Tone::of(&state), state),
        plain("tool_count"),
        plain("schema_tokens"),
        (Tone::Plain, memory(server)),
        (Tone::Bad, error),
    ]
}

fn memory(server: &Value) -> String {
    server["memory_bytes"]
        .as_u64()
        .map_or("-".into(), |bytes| format!("{} MB", bytes.div_ceil(1_000_000)))
}

pub async fn get(name: &str, format: Format, paths: &Paths) -> Result<()> {
    let server = read(paths, &server_path(name, "")).await?;
    if format.json {
        print_json(&server);
        return Ok(());
    }
    let of = |key: &str| cell(&server[key]);
    let facts = [
        ("name", of("name")),
        ("state", of("state")),
        ("source", of("source")),
        ("transport", of("transport")),
        ("protocol", of("protocol_version")),
        ("tools", format!("{}, about {} tokens", of("tool_count"), of("schema_tokens"))),
        ("pid", of("pid")),
        ("memory", memory(&server)),
        ("restarts", of("restarts")),
        ("error", of("error")),
    ];
    let notes = texts(&server["notes"]).map(|note| ("note", note.to_owned()));
    for (label, text) in facts.into_iter().filter(|(_, text)| text != "-").chain(notes) {
        print(format_args!(
            "{} {}",
            Tone::Heading.paint(&format!("{label:<10}")),
            lines(&text, &" ".repeat(11))
        ));
    }
    Ok(())
}

pub async fn tools(
    ToolsOptions { server, search, limit, format }: ToolsOptions,
    paths: &Paths,
) -> Result<()> {
    let route = format!(
        "/admin/tools?server={}&q={}{}",
        segment(&server.unwrap_or_default()),
        segment(search.as_deref().unwrap_or_default()),
        limit.map(|limit| format!("&limit={limit}")).unwrap_or_default()
    );
    let reply = read(paths, &route).await?;
    let row = |tool: &Value| {
        let (decision, description) =
            (cell(&tool["decision"]), tool["description"].as_str().unwrap_or_default());
        let summary = description.trim().lines().next().unwrap_or_default().to_owned();
        [
            (Tone::Plain, cell(&tool["name"])),
            (Tone::of(&decision), decision),
            (Tone::Plain, cell(&tool["tokens"])),
            (Tone::Plain, summary),
        ]
    };
    match rows(&reply, "tools") {
        _ if format.json => print_json(&reply),
        [] if search.is_some() => say("No tool matches. `toolmux tools` shows them all."),
        [] => say("No tools. `toolmux list` shows the state of the servers."),
        tools => print_table(["NAME", "DECISION", "TOKENS", "DESCRIPTION"], tools.iter().map(row)),
    }
    Ok(())
}

pub async fn logs(name: &str, format: Format, paths: &Paths) -> Result<()> {
    let reply: Value = Client::connect(paths).await?.get(&server_path(name, "/logs")).await?;
    match format.json {
        true => print_json(&reply),
        false => texts(&reply["lines"]).for_each(|line| print(lines(line, ""))),
    }
    Ok(())
}
