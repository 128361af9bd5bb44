//! What can be wrong with the configuration as a whole.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::wording::did_you_mean;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("could not {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{}, line {line}, column {column}: {message}", path.display())]
    Invalid { path: PathBuf, line: usize, column: usize, message: String },
    #[error("{0}")]
    Setting(String),
}

impl ConfigError {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.into(), source }
    }

    /// A fault at byte `offset` of `text`. The line itself is not quoted: it may hold a secret.
    pub(super) fn at(path: &Path, text: &str, offset: usize, message: &str) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let column = before[start..].chars().count() + 1;
        let hint = pasted_character(text[start..].lines().next().unwrap_or_default());
        Self::Invalid { path: path.into(), line, column, message: reword(message) + hint }
    }
}

/// What comes along from a web page or a chat, and is hard to see.
fn pasted_character(line: &str) -> &'static str {
    match line {
        _ if line.contains(['“', '”', '‘', '’']) => "; the line holds curly quotes",
        _ if line.contains(['\u{a0}', '\u{200b}']) => {
            "; the line holds a space that is no plain one"
        }
        _ if line.starts_with("```") => "; remove this Markdown fence",
        _ => "",
    }
}

/// Makes a message of serde's fit for users: it suggests a name, and quotes no value.
pub(super) fn reword(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("unknown field ") {
        let mut names = rest.split('`').skip(1).step_by(2);
        let typed = names.next().unwrap_or_default();
        return unknown_key(typed, &names.collect::<Vec<_>>());
    }
    let message = &message
        .replace("a nonzero u32", "a whole number above 0")
        .replace("a nonzero usize", "a whole number above 0");
    match message.split_once(": string \"").zip(message.rsplit_once("\", expected ")) {
        Some(((start, _), (_, wanted))) => format!("{start}: a string, expected {wanted}"),
        None => message.trim_end().to_owned(),
    }
}

fn unknown_key(typed: &str, known: &[&str]) -> String {
    match did_you_mean(typed, known.iter().copied()) {
        hint if hint.is_empty() => {
            format!("unknown key `{typed}`; the keys here are {}", known.join(", "))
        }
        hint => format!("unknown key `{typed}`{hint}"),
    }
}
