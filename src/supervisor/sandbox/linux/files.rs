//! Turns what a server may reach into Landlock rules.
//!
//! A rule covers all beneath a folder and cannot make an exception. So a folder that holds one of
//! our own files gets no rule, and each of its other entries gets one instead.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};

use super::{Folder, Plan, SandboxError, needs};
use crate::config::{Sandbox, links};

pub fn check(sandbox: &Sandbox) -> Result<(), SandboxError> {
    if let Some(missing) = sandbox.write.iter().find(|path| !path.exists()) {
        return Err(SandboxError::Missing(missing.clone()));
    }
    let mut listed = sandbox.read.iter().chain(&sandbox.write);
    listed.try_for_each(|path| match movable_link(path, sandbox) {
        Some(link) => Err(SandboxError::Redirectable { path: path.clone(), link }),
        None => Ok(()),
    })
}

/// A link on the way to `path` that the server could change, to be given more at its next start.
pub fn movable_link(path: &Path, sandbox: &Sandbox) -> Option<PathBuf> {
    links::follow(path)?.links.into_iter().find(|link| is_writable(link, sandbox))
}

/// Whether the server has a say in what is found at `path`.
pub fn is_in_its_hands(path: &Path, sandbox: &Sandbox) -> bool {
    with_their_links(&[path.into()]).iter().any(|place| is_writable(place, sandbox))
}

fn is_writable(place: &Path, sandbox: &Sandbox) -> bool {
    resolved(&sandbox.write).iter().any(|folder| place.starts_with(folder))
}

pub fn restrict(plan: &Plan, folder: &Folder) -> Result<(), SandboxError> {
    check(&plan.sandbox)?;
    apply(plan, folder).map_err(SandboxError::during("restrict files"))
}

fn apply(plan: &Plan, folder: &Folder) -> Result<(), RulesetError> {
    let (sandbox, abi) = (&plan.sandbox, ABI::from(i32::from(plan.abi)));
    let mut rules = Rules { ruleset: super::ruleset(plan.abi)?.create()?, abi };
    let (reading, writing) = (AccessFs::from_read(abi), AccessFs::from_write(abi));
    let private = with_their_links(&sandbox.own_files.private);
    let unchangeable = [with_their_links(&sandbox.own_files.fixed), private.clone()].concat();

    for path in resolved(needs::to_read(plan)) {
        rules.allow_around(&path, reading, &private)?;
    }
    for path in resolved(sandbox.read.iter().chain(&sandbox.write)) {
        rules.allow_around(&path, reading, &private)?;
        if private.iter().any(|own| path.starts_with(own)) {
            eprintln!("sandbox: {} is toolmux's own, and stays closed", path.display());
        } else if path.is_dir() {
            // Listing is inherited too, so names show in a folder of ours that lies below.
            rules.allow(&path, AccessFs::ReadDir.into())?;
        } else if !path.exists() {
            eprintln!("sandbox: {} does not exist", path.display());
        }
    }
    for path in resolved(&sandbox.write) {
        rules.allow_around(&path, writing, &unchangeable)?;
        if let Some(own) = unchangeable.iter().find(|own| own.starts_with(&path)) {
            let (path, own) = (path.display(), own.display());
            eprintln!(
                "sandbox: nothing can be added or removed directly in {path}, which holds {own}"
            );
        }
    }
    for path in resolved(needs::DEVICES).into_iter().chain(resolved(folder.writable())) {
        rules.allow(&path, AccessFs::from_all(abi))?;
    }
    rules.ruleset.restrict_self().map(drop)
}

struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Rules {
    fn allow_around(
        &mut self,
        path: &Path,
        access: BitFlags<AccessFs>,
        closed: &[PathBuf],
    ) -> Result<(), RulesetError> {
        if closed.iter().any(|own| path.starts_with(own)) {
            return Ok(());
        }
        if !closed.iter().any(|own| own.starts_with(path)) {
            return self.allow(path, access);
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        // Other processes show only to a server that is given `/proc` by name.
        let mut entries = entries.filter(|entry| entry != Path::new("/proc"));
        entries.try_for_each(|entry| self.allow_around(&entry, access, closed))
    }

    /// A link gets nothing, because it may lead anywhere.
    fn allow(&mut self, path: &Path, mut access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let Ok(file) = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
            return Ok(());
        };
        if !fstat(&file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()) {
            access &= AccessFs::from_file(self.abi);
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(file, access)).map(drop)
    }
}

fn resolved(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| links::resolve(path.as_ref())).collect()
}

/// Replacing a link on the way to a file is as good as replacing the file.
fn with_their_links(paths: &[PathBuf]) -> Vec<PathBuf> {
    let trails = paths.iter().filter_map(|path| links::follow(path));
    trails.flat_map(|trail| trail.links.into_iter().chain([trail.end])).collect()
}
