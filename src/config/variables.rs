//! Resolves `$VAR`, `${VAR}` and `~/` in settings, in one pass and without a shell.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use super::{ConfigError, Paths, Secrets, paths::read_optional};

/// The daemon's environment, over the `env` file.
#[derive(Clone)]
pub struct Variables {
    values: BTreeMap<String, String>,
    home: PathBuf,
    config_dir: PathBuf,
    env_file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    #[error("the variable `{name}` is not set; export it, or add it to {}", env_file.display())]
    Unset { name: String, env_file: PathBuf },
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
        let text = if env_file.is_dir() { None } else { read_optional(&env_file)? };
        let text = text.unwrap_or_default();
        let from_file = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>();
        let mut values: BTreeMap<_, _> = from_file.map_err(|error| {
            let line =
                if let dotenvy::Error::LineParse(line, _) = &error { line.trim() } else { "" };
            let expected = "expected NAME=value, with single quotes around spaces and `$`";
            ConfigError::at(&env_file, &text, text.find(line).unwrap_or(0), expected)
        })?;
        values.extend(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }));
        let (home, config_dir) = (paths.home.clone(), paths.config_dir().to_owned());
        Ok(Self { values, home, config_dir, env_file })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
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
            let text = std::fs::read_to_string(&path)
                .map_err(|cause| VariableError::File { path, cause })?;
            let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            secrets.add(text);
            return Ok(text.to_owned());
        }
        let variable = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) =
            variable.split_once(":-").map_or((variable, None), |(n, d)| (n, Some(d)));
        match (self.get(name), default) {
            _ if !is_name(name) => Err(VariableError::Unknown(reference.to_owned())),
            (None | Some(""), Some(default)) => self.expand(default, secrets),
            (Some(value), _) => {
                secrets.add_named(name, value);
                Ok(value.to_owned())
            }
            (None, None) => {
                Err(VariableError::Unset { name: name.into(), env_file: self.env_file.clone() })
            }
        }
    }
}

fn is_name(text: &str) -> bool {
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
