//! Commands that look and try: `list`, `get`, `tools`, `logs` and `call`.

use anyhow::Result;
use serde_json::Value;

use super::Format;
use super::client::{Client, not_running, segment, server_path};
use super::exit::Exit;
use super::output::{
    Tone, cell, lines, print, print_json, print_table, print_text, rows, say, tell, tell_problems,
    texts, with_progress,
};
use crate::config::Paths;
use crate::json::Raw;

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

#[derive(clap::Args)]
pub struct CallOptions {
    /// The name that `toolmux tools` shows
    tool: String,
    /// The arguments as a JSON object, or - to read them from standard input
    #[arg(id = "arguments", value_name = "JSON")]
    arguments: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Reads from the daemon, or else from the files and the cache.
async fn read(paths: &Paths, route: &str) -> Result<Value> {
    let mut client = Client::connect_or_stand_in(paths).await?;
    let mut reply: Value = with_progress("waiting for servers to start", client.get(route)).await?;
    if client.is_stand_in() {
        tell(
            Tone::Faint,
            "note",
            &format!("{}. This is from the files and the cache.", not_running(paths)),
        );
        let servers = match reply.get_mut("servers").and_then(Value::as_array_mut) {
            Some(servers) => servers.as_mut_slice(),
            None => std::slice::from_mut(&mut reply),
        };
        servers
            .iter_mut()
            .filter(|server| server["state"] == "idle")
            .for_each(|server| server["state"] = "stopped".into());
    }
    Ok(reply)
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

pub async fn call(
    CallOptions { tool, arguments, format }: CallOptions,
    paths: &Paths,
) -> Result<()> {
    let arguments = match arguments.unwrap_or_default() {
        dash if dash == "-" => std::io::read_to_string(std::io::stdin())?,
        given => given,
    };
    if !arguments.trim().is_empty()
        && !Raw::checked(&arguments.as_str().into()).is_ok_and(|given| given.is_object())
    {
        return Err(Exit::Usage.because(
            r#"the arguments are one JSON object, as in: toolmux call TOOL '{"message": "hi"}'"#,
        ));
    }
    let (mut client, route) =
        (Client::connect(paths).await?, format!("/admin/tools/{}/call", segment(&tool)));
    let result: Raw =
        with_progress(&format!("calling {tool}"), client.post(&route, &arguments)).await?;
    let fields = result.object().unwrap_or_default();
    if format.json {
        print_json(&result);
    } else {
        let describe = |block: crate::json::Object| {
            let text = block
                .text("text")
                .or_else(|| block.object("resource")?.text("text"))
                .map(|text| text.decode());
            let label = || {
                ["uri", "mimeType", "type"]
                    .iter()
                    .find_map(|key| block.read::<String>(key))
                    .unwrap_or_default()
            };
            text.unwrap_or_else(|| format!("[{}; --json shows it]", label()))
        };
        let texts: Vec<_> = fields.objects("content").map(describe).collect();
        texts.iter().for_each(|text| print_text(text));
        fields.get("structuredContent").filter(|_| texts.is_empty()).inspect(print_json);
    }
    match fields.read("isError") {
        Some(true) => Err(Exit::ServerFailed.because("the tool reported a failure")),
        _ => Ok(()),
    }
}
