//! Files of `NAME=value` lines.
//!
//! Invariant: a value is taken as written. The dotenv crates substitute `$word`, which silently
//! cuts a password such as `pa$word`.

use std::{collections::BTreeMap, path::Path};

use super::{ConfigError, paths::read_optional, variables::is_name};

pub fn read(path: &Path) -> Result<Option<BTreeMap<String, String>>, ConfigError> {
    let Some(text) = read_optional(path)?.map(|text| text.replace('\r', "\n")) else {
        return Ok(None);
    };
    let (mut rest, mut variables) = (text.trim_start(), BTreeMap::new());
    while !rest.is_empty() {
        if !rest.starts_with('#') {
            let fault = |message| ConfigError::at(path, &text, text.len() - rest.len(), message);
            let (name, written) = assignment(rest).ok_or_else(|| fault("expected NAME=value"))?;
            let (value, after) = value(written)
                .ok_or_else(|| fault("a quote is never closed, or text follows it"))?;
            variables.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
    }
    Ok(Some(variables))
}

/// `text` with these variables set, and all else as it was.
pub fn with(text: &str, variables: &BTreeMap<&str, &str>) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut kept) = (text.as_str(), String::new());
    while !rest.is_empty() {
        // A quoted value can run over several lines.
        let entry = assignment(rest.trim_start_matches(|c: char| c != '\n' && c.is_whitespace()))
            .and_then(|(name, written)| Some((name, value(written)?.1)));
        let after = entry.map_or(rest, |(_, after)| after).split_once('\n').unwrap_or_default().1;
        if entry.is_none_or(|(name, _)| !variables.contains_key(name)) {
            kept.extend([rest[..rest.len() - after.len()].trim_end_matches('\n'), "\n"]);
        }
        rest = after;
    }
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    kept.extend(variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", escape(value))));
    kept
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, written) = text.strip_prefix("export ").unwrap_or(text).split_once('=')?;
    let name = name.trim_matches([' ', '\t']);
    is_name(name).then_some((name, written))
}

/// The value that `text` begins with, and what follows it.
fn value(text: &str) -> Option<(String, &str)> {
    let start = text.trim_start_matches([' ', '\t']);
    let Some(quote) = start.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let line = text.lines().next().unwrap_or_default();
        return Some((line.split(" #").next().unwrap_or_default().trim().into(), text));
    };
    let (mut characters, mut value) = (start[1..].chars(), String::new());
    loop {
        match characters.next()? {
            end if end == quote => break,
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    let tail = characters.as_str().lines().next().unwrap_or_default().trim();
    (tail.is_empty() || tail.starts_with('#')).then_some((value, characters.as_str()))
}
