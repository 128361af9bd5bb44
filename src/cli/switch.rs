//! Commands that change an entry where it stands: `remove`, `enable` and `disable`.

use anyhow::Result;

use super::exit::Exit;
use super::output::say;
use super::saving::ScopeName;
use super::target::Target;
use crate::config::{Paths, Scope, Source, edit, scope_file};
use crate::wording::{did_you_mean, visible};

#[derive(clap::Args)]
pub struct ScopeFilter {
    /// Only if the entry is in this scope
    #[arg(long, short)]
    scope: Option<ScopeName>,
}

pub async fn remove(name: &str, filter: ScopeFilter, paths: Paths) -> Result<()> {
    let mut target = Target::find(paths).await?;
    let source = filter.source_of(name, &target)?;
    edit::remove_server(&source, name)?;
    say(format_args!("Removed {} from {}.", visible(name), source.path.display()));
    if let Some(weaker) = target.config()?.servers.get(name) {
        say(format_args!(
            "The server of that name in {} counts now.",
            weaker.source.path.display()
        ));
    }
    target.reload().await
}

pub async fn set_enabled(
    name: &str,
    enabled: bool,
    filter: ScopeFilter,
    paths: Paths,
) -> Result<()> {
    let mut target = Target::find(paths).await?;
    edit::set_enabled(&target.paths, &filter.source_of(name, &target)?, name, enabled)?;
    say(format_args!("{} {}.", if enabled { "Enabled" } else { "Disabled" }, visible(name)));
    if enabled && target.daemon.is_some() {
        target.try_out(&[name.into()]).await
    } else {
        target.reload().await
    }
}

impl ScopeFilter {
    fn source_of(&self, name: &str, target: &Target) -> Result<Source> {
        let project = target.paths.project.as_ref().filter(|_| self.scope != Some(ScopeName::User));
        let config = target.config_with(project.cloned())?;
        let local = project
            .and_then(|project| scope_file(project))
            .map(|path| Source { path, scope: Scope::Local });
        let source = match self.scope {
            // It may be there without counting, while it waits for trust.
            Some(ScopeName::Local) => local.filter(|local| {
                edit::read(&config.paths, local).is_ok_and(|file| file.entries.contains_key(name))
            }),
            _ => config.servers.get(name).map(|entry| entry.source.clone()),
        };
        let hint = || {
            did_you_mean(
                name,
                config.servers.keys().map(String::as_str).filter(|other| *other != name),
            )
        };
        source.ok_or_else(|| {
            Exit::NotFound.because(format!("there is no server named `{name}` here{}", hint()))
        })
    }
}
