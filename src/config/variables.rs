//! Resolves `$VAR`, `${VAR}` and `~/` in settings, in one pass and without a shell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, sync::Mutex};

use super::{ConfigError, Paths, Secrets, env_file};
use crate::sync::lock;

/// The daemon's environment, over the `env` file.
pub struct Variables {
    values: BTreeMap<String, String>,
    on_file: BTreeMap<String, String>,
    /// The names that the configuration has asked for.
    used: Mutex<BTreeSet<String>>,
    /// The files that it has taken secrets from.
    files: Mutex<BTreeSet<PathBuf>>,
    home: PathBuf,
    config_dir: PathBuf,
    env_file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    #[error("the variable `{name}` is not set; export it, or add it to {}", env_file.display())]
    Unset { name: String, env_file: PathBuf },
    #[error("`${{input:{id}}}` is a prompt, and a daemon cannot prompt; put the answer into {} as `{name}`", env_file.display())]
    Prompt { id: String, name: String, env_file: PathBuf },
    #[error("`${{{0}}}` has no meaning outside a project's file; write the folder out")]
    NoWorkspace(String),
    #[error("could not read {}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("a `${{` is never closed; write `$${{` for a literal one")]
    Unclosed,
    #[error(
        "`${{{0}}}` is not a variable that toolmux can resolve; write `$${{` for a literal `${{`"
    )]
    Unknown(String),
}

impl Variables {
    pub(super) fn load(paths: &Paths) -> Result<Self, ConfigError> {
        let env_file = paths.env_file();
        // Beside a config in a project folder, `env` is often a Python virtual environment.
        let on_file =
            if env_file.is_dir() { None } else { env_file::read(&env_file)? }.unwrap_or_default();
        let mut values = on_file.clone();
        values.extend(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }));
        let (home, config_dir) = (paths.home.clone(), paths.config_dir().to_owned());
        let (used, files) = Default::default();
        Ok(Self { values, on_file, used, files, home, config_dir, env_file })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn not_on_file(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter()
            .filter(|(name, value)| self.on_file.get(*name).is_none_or(|filed| filed != value))
    }

    pub(super) fn file_is_blank(&self) -> bool {
        self.on_file.is_empty()
    }

    pub(super) fn note_use(&self, name: &str) {
        lock(&self.used).insert(name.into());
    }

    pub(super) fn note_file(&self, path: &Path) {
        lock(&self.files).insert(path.into());
    }

    pub(super) fn files_read(&self) -> BTreeSet<PathBuf> {
        lock(&self.files).clone()
    }

    pub(super) fn was_used(&self, name: &str) -> bool {
        lock(&self.used).contains(name)
    }

    /// For `env` values, headers and keys, where the whole value may also be a bare `$VAR`.
    pub(super) fn expand_secret(
        &self,
        text: &str,
        secrets: &mut Secrets,
    ) -> Result<String, VariableError> {
        match text.strip_prefix('$').filter(|name| is_name(name)) {
            Some(name) => self.reference(name, secrets),
            None => self.expand(text, secrets),
        }
    }

    /// Whatever the references bring in is added to `secrets`.
    pub(super) fn expand(
        &self,
        text: &str,
        secrets: &mut Secrets,
    ) -> Result<String, VariableError> {
        let (mut expanded, mut rest) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (self.home.display().to_string(), rest)
            }
            _ => (String::new(), text),
        };
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (reference, after) =
                split_at_closing_brace(after).ok_or(VariableError::Unclosed)?;
            expanded.extend([before, &self.reference(reference, secrets)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn reference(&self, reference: &str, secrets: &mut Secrets) -> Result<String, VariableError> {
        if let Some(path) = reference.strip_prefix("file:") {
            let path = self.config_dir.join(self.expand(path, secrets)?);
            self.note_file(&path);
            let text = std::fs::read_to_string(&path)
                .map_err(|cause| VariableError::File { path, cause })?;
            let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            secrets.add(text);
            return Ok(text.to_owned());
        }
        if let Some(id) = reference.strip_prefix("input:") {
            let name = format!(
                "INPUT_{}",
                id.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
            );
            let unanswered = |_| VariableError::Prompt {
                id: id.into(),
                name: name.clone(),
                env_file: self.env_file.clone(),
            };
            return self.reference(&name, secrets).map_err(unanswered);
        }
        match reference {
            "userHome" => return Ok(self.home.display().to_string()),
            "/" | "pathSeparator" => return Ok("/".into()),
            _ if reference.starts_with("workspace") && self.get(reference).is_none() => {
                return Err(VariableError::NoWorkspace(reference.into()));
            }
            _ => {}
        }
        self.variable(reference, secrets)
    }

    /// `NAME`, or a shell's `NAME:-default`, `NAME:+if set` or `NAME:?complaint`.
    fn variable(&self, reference: &str, secrets: &mut Secrets) -> Result<String, VariableError> {
        let variable = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, rest) = variable.split_at(variable.find(':').unwrap_or(variable.len()));
        let (operator, word) = rest.split_at_checked(2).unwrap_or((rest, ""));
        if !is_name(name) || !["", ":-", ":+", ":?"].contains(&operator) {
            return Err(VariableError::Unknown(reference.to_owned()));
        }
        let value = self.get(name).filter(|value| operator.is_empty() || !value.is_empty());
        value.inspect(|_| self.note_use(name));
        match (value, operator) {
            (None, ":-") | (Some(_), ":+") => self.expand(word, secrets),
            (None, ":+") => Ok(String::new()),
            (None, _) => {
                Err(VariableError::Unset { name: name.into(), env_file: self.env_file.clone() })
            }
            (Some(value), _) => {
                secrets.add_named(name, value);
                Ok(value.to_owned())
            }
        }
    }
}

/// The text that resolves to this path.
pub(super) fn literal(path: &Path) -> String {
    path.display().to_string().replace("${", "$${")
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Counts braces, so that a default may hold references of its own.
fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    const DEEPEST: usize = 16;
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '}' if depth == 0 => return Some((&text[..at], &text[at + 1..])),
            '}' => depth -= 1,
            '{' if depth == DEEPEST => break,
            '{' => depth += 1,
            _ => {}
        }
    }
    None
}

impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.values.keys()).finish()
    }
}
