//! Resolves the variables in one entry, noting its secrets and naming the key in every error.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Secrets, Variables, env_file};

pub struct Reader<'a> {
    variables: &'a Variables,
    /// Whether a credential is one that must not leave.
    is_own_key: &'a dyn Fn(&str) -> bool,
    /// Where relative paths start.
    folder: &'a Path,
    pub secrets: Secrets,
}

impl<'a> Reader<'a> {
    pub fn new(
        variables: &'a Variables,
        is_own_key: &'a dyn Fn(&str) -> bool,
        folder: &'a Path,
    ) -> Self {
        Self { variables, is_own_key, folder, secrets: Secrets::default() }
    }

    pub fn command_line(
        &mut self,
        line: &str,
        mut args: Vec<String>,
        cwd: Option<&Path>,
    ) -> Result<(String, Vec<String>), String> {
        let (base, mut command) = (cwd.unwrap_or(self.folder), self.plain("command", line.trim())?);
        if args.is_empty() && line.contains(char::is_whitespace) && !base.join(&command).exists() {
            args = shlex::split(line)
                .filter(|words| !words.is_empty())
                .ok_or("`command`: a quote is never closed")?;
            command = self.plain("command", &args.remove(0))?;
        }
        // Without a `cwd`, the file beside the entry is meant, wherever the daemon was started.
        if command.contains('/') && (cwd.is_some() || base.join(&command).exists()) {
            command = base.join(&command).display().to_string();
        }
        for arg in &mut args {
            *arg = self.variables.expand(arg, &mut self.secrets).map_err(about("args"))?;
        }
        self.secrets.add_from_arguments(&args);
        Ok((command, args))
    }

    pub fn env(
        &mut self,
        file: Option<&str>,
        written: impl Iterator<Item = (String, String)>,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut env = BTreeMap::new();
        if let Some(file) = file {
            let path = self.path("env_file", file)?;
            self.variables.note_file(&path);
            let read = env_file::read(&path).map_err(about("env_file"))?;
            env = read.ok_or_else(|| format!("`env_file`: there is no file {}", path.display()))?;
        }
        for (name, value) in written {
            let value = self.variables.expand_secret(&value, &mut self.secrets);
            env.insert(name.clone(), value.map_err(about(&format!("env.{name}")))?);
        }
        for (name, value) in &env {
            self.secrets.add_named(name, value);
            self.secrets.add_from_parts(value);
        }
        Ok(env)
    }

    /// `None` if it is no http or https URL.
    pub fn url(&mut self, key: &str, written: &str) -> Result<Option<Url>, String> {
        // Errors name the origin, so a variable that holds the whole URL is no secret itself.
        let text = self.variables.expand_secret(written, &mut Secrets::default());
        let text = text.map_err(about(key))?;
        self.secrets.add_from_url(&text);
        Ok(Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")))
    }

    pub fn headers(
        &mut self,
        written: impl Iterator<Item = (String, String)>,
    ) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in written {
            let header: HeaderName =
                name.parse().map_err(|_| format!("`{name}` is not a header name"))?;
            headers.append(header, self.header(&format!("headers.{name}"), &value)?);
        }
        Ok(headers)
    }

    pub fn header(&mut self, key: &str, written: &str) -> Result<HeaderValue, String> {
        let mut value = HeaderValue::try_from(self.credential(key, written)?)
            .map_err(|_| format!("`{key}` holds a character that a header cannot carry"))?;
        value.set_sensitive(true);
        Ok(value)
    }

    /// A value that leaves this machine.
    pub fn credential(&mut self, key: &str, written: &str) -> Result<String, String> {
        let value = self.variables.expand_secret(written, &mut self.secrets).map_err(about(key))?;
        let value = value.trim();
        if (self.is_own_key)(value.trim_start_matches("Bearer ")) {
            return Err(format!("`{key}` is toolmux's own key, which is never sent on"));
        }
        self.secrets.add_named(key, value);
        Ok(value.into())
    }

    pub fn path(&self, key: &str, text: &str) -> Result<PathBuf, String> {
        self.plain(key, text).map(|path| self.folder.join(path))
    }

    /// For a program or a folder, which is no secret and has to be named in errors.
    fn plain(&self, key: &str, text: &str) -> Result<String, String> {
        self.variables.expand(text, &mut Secrets::default()).map_err(about(key))
    }
}

fn about<E: std::fmt::Display>(key: &str) -> impl FnOnce(E) -> String {
    move |error| format!("`{key}`: {error}")
}
