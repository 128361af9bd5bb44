//! What a confined server may reach.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OwnFiles;

/// Confines a server to the system's files, its own program, and what is listed here.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table of `read`, `write` and `network`")]
#[schemars(rename = "Sandbox")]
pub struct Written {
    /// Files and folders that it may read and run.
    #[serde(default)]
    read: Vec<String>,
    /// Files and folders that it may also change.
    #[serde(default)]
    write: Vec<String>,
    /// Whether it may use TCP and UDP, on this machine too. The default is false.
    #[serde(default)]
    network: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Out of reach whatever `read` and `write` say. Known only once every file has been read.
    pub own_files: OwnFiles,
}

impl Written {
    /// `path` is given the key, for its errors, and the text.
    pub(super) fn resolve(
        self,
        path: impl Fn(&str, &str) -> Result<PathBuf, String>,
    ) -> Result<Sandbox, String> {
        let all = |key, texts: Vec<String>| -> Result<Vec<_>, String> {
            let one = |text: &String| match text.is_empty() || text.contains('*') {
                true => Err(format!(
                    "`{key}`: `{text}` names no file or folder; a folder stands for all in it"
                )),
                false => path(key, text),
            };
            texts.iter().map(one).collect()
        };
        Ok(Sandbox {
            read: all("sandbox.read", self.read)?,
            write: all("sandbox.write", self.write)?,
            network: self.network,
            own_files: OwnFiles::default(),
        })
    }
}
