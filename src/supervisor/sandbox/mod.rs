//! Confines a server: Landlock for its files, and seccomp for what Landlock leaves open.
//!
//! The daemon starts its own program again as [`COMMAND`], which restricts itself and then becomes
//! the server. Invariant: nothing of the server's runs or is loaded before that, and a restriction
//! that cannot be had is an error.

#[cfg(target_os = "linux")]
mod linux;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};

use crate::config::{Launch, Paths, Sandbox};
#[cfg(target_os = "linux")]
use linux as platform;

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "__confine";
/// Carries the [`Plan`]. Other users could read an argument, and the server's own variables, such
/// as `LD_PRELOAD`, must not act on a process that is still free.
const PLAN: &str = "TOOLMUX_CONFINE";
/// What a shell exits with when it cannot run a command.
const CANNOT_RUN: u8 = 126;

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "this kernel cannot enforce `sandbox`, so the server was not started: that takes Linux 5.13 \
         or later, with `landlock` among the modules of its `lsm=` boot option"
    )]
    Unsupported,
    #[error("`uvx` moves files between folders, which a `sandbox` allows only from Linux 5.19 on")]
    TooOldForUv,
    #[error("`sandbox.write`: {} does not exist; create it, or name its folder", .0.display())]
    Missing(PathBuf),
    #[error(
        "`sandbox`: {} leads through the link {}, which the server could point elsewhere; name its target",
        path.display(), link.display()
    )]
    Redirectable { path: PathBuf, link: PathBuf },
    #[error("the sandbox could not {what}: {cause}")]
    Failed { what: &'static str, cause: String },
}

impl SandboxError {
    fn during<E: ToString>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::Failed { what, cause: cause.to_string() }
    }
}

/// One program to run, and how to confine it.
#[derive(Clone, Deserialize, Serialize)]
struct Plan {
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    sandbox: Sandbox,
    /// The Landlock ABI to use.
    abi: u8,
    home: PathBuf,
    /// Holds the server's cache and temporary files.
    folder: PathBuf,
    /// It fetches the server's package, and is not the server.
    is_download: bool,
}

/// A command that runs `program` as the server `name`, confined.
pub(super) fn command(
    name: &str,
    program: PathBuf,
    launch: &Launch,
    sandbox: &Sandbox,
    paths: &Paths,
    mark: &str,
) -> Result<Command, SandboxError> {
    let abi = platform::check(&program, sandbox)?;
    let (all_folders, mut sandbox) = (paths.cache.join("sandboxes"), sandbox.clone());
    // What a server has put aside must not meet other rights than those that it had then.
    let Sandbox { read, write, network, .. } = &sandbox;
    let folder = all_folders.join(digest((name, &paths.config))).join(digest((
        &launch.command,
        &launch.args,
        read,
        write,
        network,
    )));
    sandbox.own_files.private.push(all_folders);
    let mut env = launch.env.clone();
    env.insert(super::MARK.into(), mark.into());
    let (args, home) = (launch.args.clone(), paths.home.clone());
    Plan { program, args, env, sandbox, abi, home, folder, is_download: false }.command()
}

/// Returns only if the server could not be started.
pub fn run() -> ExitCode {
    let plan = serde_json::from_str(&std::env::var(PLAN).unwrap_or_default());
    let Err(error) = plan.map_err(SandboxError::during("read its plan")).and_then(platform::enter);
    eprintln!("{error}");
    CANNOT_RUN.into()
}

impl Plan {
    fn command(&self) -> Result<Command, SandboxError> {
        let plan = serde_json::to_string(self).map_err(SandboxError::during("write its plan"))?;
        let mut command = Command::new(super::reaper::own_program());
        command.arg(COMMAND).env_clear().env(PLAN, plan);
        command.envs(self.env.get_key_value(super::MARK));
        Ok(command)
    }
}

fn digest(value: impl std::fmt::Debug) -> String {
    use sha2::{Digest, Sha256};
    hex::encode(&Sha256::digest(format!("{value:?}"))[..12])
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{Plan, Sandbox, SandboxError};

    pub(super) fn check(_: &std::path::Path, _: &Sandbox) -> Result<u8, SandboxError> {
        Err(SandboxError::Unsupported)
    }

    pub(super) fn enter(_: Plan) -> Result<std::convert::Infallible, SandboxError> {
        Err(SandboxError::Unsupported)
    }
}
