//! Carries over what a file forbids outside a server's own entry.

use serde_json::Value;

use super::{Entry, at};
use crate::config::Pattern;

/// Lists of servers that are off: Gemini CLI's, and Claude Code's.
const SERVERS_OFF: [&[&str]; 4] = [
    &["mcp", "excluded"],
    &["excludeMCPServers"],
    &["disabledMcpServers"],
    &["disabledMcpjsonServers"],
];
/// Lists of the only servers that are on.
const SERVERS_ON: [&[&str]; 2] = [&["mcp", "allowed"], &["allowMCPServers"]];
/// Lists of tools that are off, with or without their server's name.
const TOOLS_OFF: [&[&str]; 2] = [&["excludeTools"], &["tools", "exclude"]];

pub fn apply(section: &Value, server: &str, entry: &mut Entry) {
    let names_it = |keys: &[&str]| {
        at(section, keys).as_array().map(|names| names.iter().any(|name| name == server))
    };
    if SERVERS_OFF.into_iter().any(|keys| names_it(keys) == Some(true))
        || SERVERS_ON.into_iter().any(|keys| names_it(keys) == Some(false))
    {
        entry.fields.insert("enabled".into(), false.into());
    }

    let strings = |keys: &[&str]| {
        at(section, keys).as_array().into_iter().flatten().filter_map(Value::as_str)
    };
    let gemini = TOOLS_OFF
        .into_iter()
        .flat_map(strings)
        .map(|tool| tool.strip_prefix(&format!("{server}__")).unwrap_or(tool));
    let claude =
        strings(&["permissions", "deny"]).filter_map(|rule| match rule.strip_prefix("mcp__")? {
            whole if whole == server || whole == "*" => Some("*"),
            rule => rule.strip_prefix(server)?.strip_prefix("__"),
        });
    let excluded: Vec<_> =
        gemini.chain(claude).chain(opencode(section, server)).map(Pattern::from_foreign).collect();
    if !excluded.is_empty() {
        entry.extend_list("exclude_tools", excluded);
    }
}

/// opencode switches tools off by globs over `server_tool`.
fn opencode<'a>(section: &'a Value, server: &'a str) -> impl Iterator<Item = &'a str> {
    let settings =
        ["tools", "permission"].into_iter().filter_map(|key| section[key].as_object()).flatten();
    let off = settings.filter(|(_, setting)| **setting == false || *setting == "deny");
    off.filter_map(move |(glob, _)| {
        let tool = glob.strip_prefix(server).and_then(|rest| rest.strip_prefix('_'));
        // A star before the tool's name begins may stand for any of the server's.
        let star = glob.find('*').filter(|&star| format!("{server}_").starts_with(&glob[..star]));
        tool.or(star.map(|star| &glob[star..])).map(|tool| {
            if tool.starts_with("*_") && glob.starts_with('*') { &tool[2..] } else { tool }
        })
    })
}
