//! The steps from a free process to a confined server.

mod calls;
mod download;
mod files;
mod folder;
mod needs;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::{Plan, SandboxError};
use crate::config::Sandbox;
use download::Download;
use folder::Folder;

/// Later ones add only what the filter of system calls denies anyway.
const NEWEST_ABI: u8 = 6;
/// Set for the daemon, it makes the sandbox work as on an older kernel.
const ABI_CAP: &str = "LANDLOCK_MAX_ABI";

/// The ABI to use, if this sandbox can be had. The daemon asks, so that a no is not a crash loop.
pub(super) fn check(program: &Path, sandbox: &Sandbox) -> Result<u8, SandboxError> {
    let cap = std::env::var(ABI_CAP).ok().and_then(|cap| cap.parse().ok()).unwrap_or(NEWEST_ABI);
    let abi = (1..=NEWEST_ABI.min(cap)).rfind(|&abi| ruleset(abi).is_ok());
    let abi = abi.ok_or(SandboxError::Unsupported)?;
    if abi == 1 && program.ends_with("uvx") {
        return Err(SandboxError::TooOldForUv);
    }
    files::check(sandbox).map(|()| abi)
}

pub(super) fn enter(mut plan: Plan) -> Result<Infallible, SandboxError> {
    let folder = Folder::open(&plan.folder).map_err(SandboxError::during("make its folder"))?;
    download::adopt_registries(&mut plan);
    if let Some(download) = Download::before(&plan) {
        download.run_once(&folder)?;
        plan.env.extend(download::OFFLINE.map(|(name, value)| (name.into(), value.into())));
    }
    folder.redirect(&mut plan.env);

    files::restrict(&plan, &folder)?;
    // Root could otherwise step round much of this.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .map_err(SandboxError::during("drop its capabilities"))?;
    calls::restrict(&plan).map_err(SandboxError::during("filter system calls"))?;

    let cause = Command::new(&plan.program).args(&plan.args).env_clear().envs(&plan.env).exec();
    Err(SandboxError::Failed {
        what: "run the command",
        cause: format!("{cause}; `sandbox.read` has to hold it and its interpreter"),
    })
}

/// Denies all that this ABI can, or fails if the kernel is older.
fn ruleset(abi: u8) -> Result<Ruleset, landlock::RulesetError> {
    let abi = ABI::from(i32::from(abi));
    let files = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    match Scope::from_all(abi) {
        scopes if scopes.is_empty() => Ok(files),
        scopes => files.scope(scopes),
    }
}
