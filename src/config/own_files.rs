//! The files through which toolmux could be taken over. The door and the sandbox both guard them.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{FileState, Paths, Sources, Variables};

const UNITS: [&str; 4] =
    ["toolmux.service", "toolmux.service.d", "toolmux.socket", "toolmux.socket.d"];

/// Found once, because after an upgrade the kernel names the old file as deleted.
static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

/// Files, and folders with all that is in them. They need not exist.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct OwnFiles {
    /// Keys, settings, state and the control socket: not to be read or changed.
    pub private: Vec<PathBuf>,
    /// The program and its systemd units: not to be changed.
    pub fixed: Vec<PathBuf>,
}

impl OwnFiles {
    pub(super) fn find(paths: &Paths, sources: &Sources, variables: &Variables) -> Self {
        // A project's file that does not exist yet would need the user's trust anyway.
        let files = sources.files.iter().filter(|&(path, state)| {
            (*state != FileState::Absent || !sources.local.contains(path))
                && (*path != paths.env_file() || !path.is_dir())
        });
        let mut private = vec![paths.state.clone(), paths.socket.clone()];
        private.extend(files.map(|(path, _)| path.clone()).chain(variables.files_read()));
        // A folder that the user chose for the file may well hold their work too.
        private.extend((!paths.config_is_named).then(|| paths.config_dir().to_owned()));
        let units = UNITS.map(|unit| paths.config_home.join("systemd/user").join(unit));
        Self { private, fixed: units.into_iter().chain(PROGRAM.clone()).collect() }
    }
}
