//! Changes the user's files for them.
//!
//! Invariant: comments and layout survive, a file that does not load is never touched, and a
//! reader sees the old file or the new one, never a part.

mod json;
mod settings;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;
use tempfile::NamedTempFile;

pub use settings::{add_include, set_rule};

use super::foreign::{Place, ServerFile};
use super::paths::folder_of;
use super::{ConfigError, Paths, Scope, Source, Trust};

/// Adds the entries, or replaces those of the same names.
pub fn put_servers(
    paths: &Paths,
    source: &Source,
    entries: &[(String, Value)],
) -> Result<(), ConfigError> {
    match source.scope {
        Scope::Settings => settings::put_servers(&source.path, entries)?,
        _ => json::put_servers(&source.path, entries)?,
    }
    entries.iter().try_for_each(|(name, _)| trust_own_edit(paths, source, name))
}

pub fn remove_server(source: &Source, name: &str) -> Result<(), ConfigError> {
    match source.scope {
        Scope::Included => Err(ConfigError::Setting(format!(
            "`{name}` comes from {}, which toolmux does not change; remove it there, or run `toolmux disable {name}`",
            source.path.display()
        ))),
        Scope::Settings => settings::remove_server(&source.path, name),
        Scope::User | Scope::Local => json::remove_server(&source.path, name),
    }
}

pub fn set_enabled(
    paths: &Paths,
    source: &Source,
    name: &str,
    enabled: bool,
) -> Result<(), ConfigError> {
    let file = read(paths, source)?;
    let entry = file.entries.get(name);
    match source.scope {
        Scope::Included if !enabled => {
            return settings::set_listed(&paths.config, "disabled_servers", name, true);
        }
        Scope::Included
            if entry.is_some_and(|entry| !super::server::is_enabled(&entry.value())) =>
        {
            let path = source.path.display();
            return Err(ConfigError::Setting(format!(
                "`{name}` is switched off in {path}, which toolmux does not change"
            )));
        }
        Scope::Included => {}
        Scope::Settings => settings::set_enabled(&source.path, name, enabled)?,
        Scope::User | Scope::Local => {
            let was_trusted = entry.is_some_and(|entry| {
                Trust::load(paths).is_ok_and(|trust| trust.holds(&source.path, name, entry))
            });
            json::set_enabled(&source.path, name, enabled)?;
            if was_trusted {
                trust_own_edit(paths, source, name)?;
            }
        }
    }
    if enabled {
        settings::set_listed(&paths.config, "disabled_servers", name, false)
    } else {
        Ok(())
    }
}

/// Sets the variables in the `env` file, and makes it private.
pub fn set_variables(paths: &Paths, variables: &BTreeMap<&str, &str>) -> Result<(), ConfigError> {
    let path = paths.env_file();
    rewrite(&path, |old| Ok(super::env_file::with(old, variables)))?;
    make_private(&path)
}

pub fn make_private(path: &Path) -> Result<(), ConfigError> {
    fs::set_permissions(path, Permissions::from_mode(0o600))
        .map_err(ConfigError::io("protect", path))
}

pub fn read(paths: &Paths, source: &Source) -> Result<ServerFile, ConfigError> {
    Ok(ServerFile::read(&Place { file: &source.path, paths, project: None })?.unwrap_or_default())
}

/// What the user has just asked us to write needs no second yes. The file's other entries do.
fn trust_own_edit(paths: &Paths, source: &Source, name: &str) -> Result<(), ConfigError> {
    match source.scope {
        Scope::Local => {
            Trust::grant(paths, &source.path, read(paths, source)?.entries.get_key_value(name))
        }
        _ => Ok(()),
    }
}

fn changed_meanwhile(path: &Path) -> ConfigError {
    ConfigError::Setting(format!("{} no longer holds what was to be changed", path.display()))
}

/// Replaces a file's text with what `change` makes of it. A new file is private.
pub fn rewrite(
    path: &Path,
    change: impl FnOnce(&str) -> Result<String, ConfigError>,
) -> Result<(), ConfigError> {
    // Through a link, so that a file kept in a dotfiles repository stays there.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = folder_of(path);
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock = lock
        .and_then(|lock| lock.lock().map(|()| lock))
        .map_err(ConfigError::io("lock", folder))?;
    let saved = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(ConfigError::io("read", path))?,
    };
    let old = saved.trim_start_matches('\u{feff}');
    let new = change(old)?;
    let new =
        if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
    let replace = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        write!(file, "{}{new}", &saved[..saved.len() - old.len()])?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        lock.sync_all()
    };
    if new == old { Ok(()) } else { replace().map_err(ConfigError::io("write", path)) }
}
