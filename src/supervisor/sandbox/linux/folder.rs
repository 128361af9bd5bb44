//! A confined server's own cache and temporary files, apart from the user's and other servers'.
//!
//! Invariant: the server can write only inside the subfolders, so it cannot put a link where a
//! free process will follow it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files::create_private_folder;

/// Where programs are told to keep what they would keep in the home folder.
const CACHES: [(&str, &str); 8] = [
    ("XDG_CACHE_HOME", ""),
    ("npm_config_cache", "npm"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("UV_PYTHON_INSTALL_DIR", "uv-python"),
    ("PIP_CACHE_DIR", "pip"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("DENO_DIR", "deno"),
];
/// The entry as it is, and as it was before its last edit, which may still be finishing a call.
const KEPT_VERSIONS: usize = 2;

pub struct Folder {
    path: PathBuf,
    cache: PathBuf,
    temporary: PathBuf,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let temporary = path.join(format!("tmp-{}", std::process::id()));
        let folder = Self { path: path.into(), cache: path.join("cache"), temporary };
        folder.writable().into_iter().try_for_each(create_private_folder)?;
        folder.sweep();
        Ok(folder)
    }

    pub fn writable(&self) -> [&Path; 2] {
        [&self.cache, &self.temporary]
    }

    /// The file that says that the server's package is in the cache.
    pub fn receipt(&self) -> PathBuf {
        self.path.join("downloaded")
    }

    pub fn empty_cache(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.cache).and_then(|()| create_private_folder(&self.cache))
    }

    pub fn redirect(&self, env: &mut BTreeMap<String, String>) {
        let caches = CACHES.map(|(name, part)| (name, self.cache.join(part)));
        for (name, path) in caches.into_iter().chain([("TMPDIR", self.temporary.clone())]) {
            env.retain(|other, _| !other.eq_ignore_ascii_case(name));
            env.insert(name.into(), path.display().to_string());
        }
    }

    /// Removes the temporary files of runs that have ended, and the folders of older entries.
    fn sweep(&self) {
        let has_ended = |path: &PathBuf| {
            let pid = path.file_name().and_then(|name| name.to_str()?.strip_prefix("tmp-"));
            pid.is_some_and(|pid| !Path::new("/proc").join(pid).exists())
        };
        let mut versions = self.path.parent().map(entries).unwrap_or_default();
        versions.retain(|path| *path != self.path);
        versions.sort_by_key(|path| path.metadata().and_then(|about| about.modified()).ok());
        let older = versions.into_iter().rev().skip(KEPT_VERSIONS - 1);
        for path in entries(&self.path).into_iter().filter(has_ended).chain(older) {
            let _ = fs::remove_dir_all(path);
        }
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
