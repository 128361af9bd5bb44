//! A stdio MCP server (classic `initialize` handshake) with `echo` and filler tools.

use crate::{Result, prose};
use serde_json::{Value, json};
use std::io::{BufRead, Write};

const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const TEXT: &str = "the quick brown fox jumps over the lazy dog. ";
const MAX_ECHO_BYTES: u64 = 64 << 20;

pub fn catalog(count: usize) -> Vec<Value> {
    (1..count).map(filler).chain([echo_tool()]).collect()
}

pub fn serve(count: usize) -> Result<()> {
    let list = json!({"tools": catalog(count)}).to_string();
    let mut stdout = std::io::stdout().lock();
    for line in std::io::stdin().lock().lines() {
        let Ok(request) = serde_json::from_str::<Value>(&line?) else {
            continue;
        };
        // Notifications and responses get no reply.
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else {
            continue;
        };
        let outcome = match method {
            "initialize" => Ok(initialize(&request["params"])),
            "ping" => Ok("{}".into()),
            "tools/list" => Ok(list.clone()),
            "tools/call" => echo(&request["params"]).ok_or((-32602, "Invalid params")),
            _ => Err((-32601, "Method not found")),
        };
        let (key, value) = match outcome {
            Ok(result) => ("result", result),
            Err((code, message)) => {
                ("error", json!({"code": code, "message": message}).to_string())
            }
        };
        stdout.write_all(
            format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{key}\":{value}}}\n").as_bytes(),
        )?;
    }
    Ok(())
}

fn initialize(params: &Value) -> String {
    let asked = VERSIONS.iter().find(|v| params["protocolVersion"] == **v);
    let result = json!({
        "protocolVersion": asked.unwrap_or(&VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "rig", "version": env!("CARGO_PKG_VERSION")},
    });
    result.to_string()
}

fn echo(params: &Value) -> Option<String> {
    let bytes = params["arguments"]["bytes"].as_u64();
    let bytes = bytes.filter(|&n| params["name"] == "echo" && n <= MAX_ECHO_BYTES)? as usize;
    let text = match params["arguments"]["seed"].as_u64() {
        Some(seed) => &prose::write(seed, bytes),
        None => &TEXT.repeat(bytes.div_ceil(TEXT.len()))[..bytes],
    };
    Some(format!(r#"{{"content":[{{"type":"text","text":"{text}"}}],"isError":false}}"#))
}

/// Whether `json` holds all of what `echo` returns for these, however a gateway wrapped it.
pub fn holds_echo(json: &str, bytes: usize, seed: Option<u64>) -> bool {
    if let Some(seed) = seed {
        return prose::is_in(json, seed, bytes);
    }
    let start = json.find(&TEXT[..bytes.min(TEXT.len())]);
    let text = start.and_then(|start| json.as_bytes().get(start..start + bytes));
    text.is_some_and(|t| t.chunks(TEXT.len()).all(|c| TEXT.as_bytes().starts_with(c)))
}

fn echo_tool() -> Value {
    json!({
        "name": "echo",
        "description": "Returns the given number of bytes of text.",
        "inputSchema": {
            "type": "object",
            "properties": {"bytes": {"type": "integer", "description": "How many bytes"}},
            "required": ["bytes"],
        },
    })
}

/// About 600 bytes, shaped like the tools of a typical issue-tracker server.
fn filler(n: usize) -> Value {
    json!({
        "name": format!("search_records_{n}"),
        "description": format!("Search the records of collection {n} by keyword. Returns the \
            matches, newest first, each with its id, title, author and labels."),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Keywords to look for in title and body"},
                "state": {"type": "string", "enum": ["open", "closed", "all"], "description": "Filter by state"},
                "labels": {"type": "array", "items": {"type": "string"}, "description": "Required labels"},
                "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "Page size"},
            },
            "required": ["query"],
        },
    })
}
