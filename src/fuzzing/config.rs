//! The input is a file of the kind that its first line names, or else what an MCP server prints.

use std::collections::BTreeMap;
use std::{fs, path::Path, sync::LazyLock};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::assert_json;
use crate::config::{Config, Flags, Paths, Scope, Source, edit};
use crate::json::Writer;
use crate::mcp::ToolResult;
use crate::mcp::message::{self, Message};

pub static BLANK: LazyLock<Config> =
    LazyLock::new(|| load(&home().1).expect("no files make a configuration"));

pub fn config(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (kind, text) = input.split_once('\n').unwrap_or_default();
    match kind {
        // These would read files outside the throwaway home.
        _ if ["file:", "_file", "File", "include"].iter().any(|key| text.contains(key)) => {}
        "env" => check_env_file(text),
        "config.toml" => check_edits(kind, Scope::Settings, text),
        "mcp.json" => check_edits(kind, Scope::User, text),
        _ => input.lines().for_each(check_messages),
    }
}

fn home() -> (TempDir, Paths) {
    let folder = TempDir::new().expect("a temporary folder");
    let paths = Paths {
        home: folder.path().into(),
        config_home: folder.path().into(),
        config: folder.path().join("config.toml"),
        config_is_named: false,
        state: folder.path().join("state"),
        cache: folder.path().join("cache"),
        socket: folder.path().join("socket"),
        project: None,
    };
    (folder, paths)
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).expect("a temporary file");
}

fn load(paths: &Paths) -> Option<Config> {
    Config::load(paths, &Flags::default()).ok()
}

/// A variable reads back as it was set, and the others stay.
fn check_env_file(text: &str) {
    const NAME: &str = "FUZZED";
    let (_folder, paths) = home();
    let variables = || {
        let config = load(&paths)?;
        let all = config.variables.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some(all.collect::<BTreeMap<_, _>>())
    };
    write(&paths.env_file(), text);
    let Some(mut expected) = variables() else { return };
    // The file has no way to spell a carriage return.
    let value = text.replace('\r', "");
    edit::set_variables(&paths, &[(NAME, &*value)].into()).expect("the file loads");
    expected.insert(NAME.into(), value);
    let found = variables().expect("the file still loads");
    assert!(found == expected, "{:?}", fs::read_to_string(paths.env_file()));
}

/// An edit makes its change and no other, or fails and leaves the file alone.
fn check_edits(name: &str, scope: Scope, text: &str) {
    let (folder, paths) = home();
    let source = Source { scope, path: folder.path().join(name) };
    let servers = || {
        let entries = edit::read(&paths, &source).ok()?.entries;
        let all = entries.iter().map(|(name, entry)| (name.clone(), entry.value()));
        Some(all.collect::<BTreeMap<String, Value>>())
    };
    write(&source.path, text);
    let (loads, Some(mut expected)) = (load(&paths).is_some(), servers()) else { return };

    let added = ("a \"new\".one".to_owned(), json!({"command": "x", "args": [text]}));
    if edit::put_servers(&paths, &source, std::slice::from_ref(&added)).is_err() {
        return assert_eq!(fs::read_to_string(&source.path).ok().as_deref(), Some(text));
    }
    let mut found = servers().expect("the file still reads");
    assert!(found.remove(&added.0).is_some());
    expected.remove(&added.0);
    assert_eq!(found, expected);
    edit::remove_server(&source, &added.0).expect("it was just added");
    while let Some((name, _)) = expected.pop_first() {
        if edit::remove_server(&source, &name).is_err() {
            break;
        }
        assert_eq!(servers().as_ref(), Some(&expected));
    }
    assert!(!loads || load(&paths).is_some());
}

/// A message is written as one line, which reads back as the same message.
fn check_messages(line: &str) {
    let written = |message: &Message| Writer::build(|out| message.write(out)).into_raw();
    for message in message::parse(&line.into()) {
        let first = written(&message);
        assert_json(first.as_str());
        assert!(!first.as_str().contains('\n'));
        let again: Vec<_> = message::parse(&first.as_str().into()).iter().map(written).collect();
        assert_eq!(again, [first]);
        if let Message::Reply { outcome: Ok(result), .. } = message {
            assert_eq!(ToolResult::read(result.clone(), "tools/call").raw, result);
        }
    }
}
