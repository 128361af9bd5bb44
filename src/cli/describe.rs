//! Shows a server's entry to the person who has to decide about it.

use super::output::cell;
use crate::config::{Secrets, foreign::Entry};
use crate::wording::visible;

/// An entry of the user's own on one line, without its secrets.
pub fn in_brief(name: &str, entry: &Entry) -> String {
    let value = entry.value();
    let mut line = format!("{name}: {}", without_secrets(&command_line(entry)));
    if let Some(env) = value["env"].as_object().filter(|env| !env.is_empty()) {
        line += &format!("  (with {})", env.keys().cloned().collect::<Vec<_>>().join(", "));
    }
    if let Some(cwd) = value["cwd"].as_str() {
        line += &format!("  (in {cwd})");
    }
    if value["enabled"] == false || value["disabled"] == true {
        line += "  (disabled)";
    }
    visible(&line)
}

/// A stranger's entry with nothing left out: a variable can run code as well as a command can.
pub fn in_full(name: &str, entry: &Entry) -> String {
    let mut text = visible(&format!("{name}: {}", command_line(entry).join(" ")));
    let is_shown = |key: &str| key == "args" || key == first_key(entry);
    for (key, value) in &entry.fields {
        if !is_shown(key) {
            text += &format!("\n      {key}: {}", visible(&cell(value)));
        }
    }
    text
}

fn command_line(entry: &Entry) -> Vec<String> {
    let args = entry.fields.get("args").and_then(|args| args.as_array()).into_iter().flatten();
    entry.fields.get(first_key(entry)).into_iter().chain(args).map(cell).collect()
}

/// An entry can have both, and then its `type` chooses.
fn first_key(entry: &Entry) -> &'static str {
    if entry.fields.contains_key("command") { "command" } else { "url" }
}

fn without_secrets(words: &[String]) -> String {
    let mut secrets = Secrets::default();
    // One word may be a whole command line.
    let split: Vec<_> = words.iter().flat_map(|word| word.split(' ')).map(String::from).collect();
    secrets.add_from_arguments(&split);
    secrets.add_from_arguments(words);
    secrets.mask(&words.join(" "))
}
