//! Writes the entries that `add`, `add-json` and `import` have made, and tries them out.

use anyhow::Result;
use serde_json::Value;

use super::exit::Exit;
use super::output::say;
use super::target::Target;
use crate::config::foreign::Entry;
use crate::config::{Paths, Scope, Source, edit, scope_file};
use crate::wording::visible;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ScopeName {
    /// config.toml, for everywhere
    User,
    /// The JSON file of the working directory
    Local,
}

#[derive(clap::Args)]
pub struct Saving {
    /// Where to write it
    #[arg(long, short, default_value = "user")]
    pub scope: ScopeName,
    /// Replace a server of the same name
    #[arg(long)]
    pub force: bool,
    /// Only write the entry, without seeing whether it starts
    #[arg(long)]
    no_start: bool,
}

impl Saving {
    pub async fn save(&self, entries: Vec<(String, Value)>, target: Target) -> Result<()> {
        let (config, source) = (target.config()?, self.destination(&target.paths)?);
        let file = source.path.display();
        let names: Vec<_> = entries.iter().map(|(name, _)| name.clone()).collect();
        if names.iter().any(|name| name.trim().is_empty()) {
            return Err(Exit::Usage.because("a server's name cannot be blank"));
        }
        let is_taken = |name: &&String| {
            config.servers.get(*name).is_some_and(|entry| entry.source.path == source.path)
        };
        if !self.force
            && let Some(name) = names.iter().find(is_taken)
        {
            let why = format!("{file} already has a server `{name}`; pass --force to replace it");
            return Err(Exit::Other.because(why));
        }
        edit::put_servers(&target.paths, &source, &entries)?;
        if source.scope == Scope::Settings
            && entries.iter().any(|(_, entry)| may_hold_secret(entry))
        {
            edit::make_private(&source.path)?;
        }
        say(format_args!("Wrote {} to {file}.", visible(&names.join(", "))));
        self.start(&names, target).await
    }

    pub async fn start(&self, names: &[String], mut target: Target) -> Result<()> {
        if self.no_start { target.reload().await } else { target.try_out(names).await }
    }

    fn destination(&self, paths: &Paths) -> Result<Source> {
        Ok(match self.scope {
            ScopeName::User => Source { path: paths.config.clone(), scope: Scope::Settings },
            ScopeName::Local => {
                let project = std::env::current_dir()?;
                let path = scope_file(&project).unwrap_or(project.join(".mcp.json"));
                Source { path, scope: Scope::Local }
            }
        })
    }
}

pub fn names_a_server(entry: &Entry) -> bool {
    entry.fields.contains_key("command") || entry.fields.contains_key("url")
}

fn may_hold_secret(entry: &Value) -> bool {
    entry["env"].is_object() || entry["headers"].is_object()
}
