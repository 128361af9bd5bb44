//! Where toolmux keeps its files, after the XDG base directory rules.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use super::ConfigError;
use crate::files::create_private_folder;

#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
    /// Where all programs keep their settings.
    pub config_home: PathBuf,
    pub config: PathBuf,
    /// Whether the user named `config`, in which case it has to exist.
    pub config_is_named: bool,
    pub state: PathBuf,
    pub cache: PathBuf,
    pub socket: PathBuf,
    /// The folder of the local scope. A service has none.
    pub project: Option<PathBuf>,
}

impl Paths {
    pub fn discover(config: Option<&Path>) -> Result<Self, ConfigError> {
        let home = std::env::home_dir()
            .map(|home| home.components().collect::<PathBuf>())
            .ok_or_else(|| ConfigError::Setting("no home folder is known; set HOME".into()))?;
        let xdg = |name| std::env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        let state =
            xdg("XDG_STATE_HOME").unwrap_or_else(|| home.join(".local/state")).join("toolmux");
        let config_home = xdg("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        Ok(Self {
            config_is_named: config.is_some(),
            config: match config {
                Some(named) => path::absolute(named).map_err(ConfigError::io("find", named))?,
                None => config_home.join("toolmux/config.toml"),
            },
            socket: xdg("XDG_RUNTIME_DIR").unwrap_or_else(|| state.clone()).join("toolmux.sock"),
            cache: xdg("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("toolmux"),
            project: std::env::current_dir().ok(),
            state,
            config_home,
            home,
        })
    }

    pub fn config_dir(&self) -> &Path {
        folder_of(&self.config)
    }

    pub fn env_file(&self) -> PathBuf {
        self.config.with_file_name("env")
    }

    pub fn create_state_dir(&self) -> Result<(), ConfigError> {
        create_private_folder(&self.state)
            .and_then(|()| fs::set_permissions(&self.state, Permissions::from_mode(0o700)))
            .map_err(ConfigError::io("create the state folder", &self.state))
    }
}

pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// The text of a file that need not exist, without the mark that Windows editors put first.
pub(super) fn read_optional(path: &Path) -> Result<Option<String>, ConfigError> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(ConfigError::Setting(format!(
            "{} is not UTF-8 text; save it as UTF-8",
            path.display()
        ))),
        Err(error) => Err(ConfigError::io("read", path)(error)),
    }
}
