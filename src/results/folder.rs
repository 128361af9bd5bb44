//! The files that let results outlast memory and a restart. Each is one JSON string.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::MOST_RESULTS;
use crate::files;
use crate::json::{Raw, Text};

const MOST_BYTES: u64 = 256 << 20;

pub struct Folder(pub PathBuf);

impl Folder {
    pub fn store(&self, name: &str, text: &Text) -> io::Result<()> {
        let (path, bytes) = (self.0.join(name), text.raw().as_str().as_bytes());
        if fs::metadata(&path).is_ok_and(|old| old.len() == bytes.len() as u64) {
            return File::open(path)?.set_modified(SystemTime::now());
        }
        files::replace(&path, bytes)
    }

    pub fn load(&self, name: &str, days: u32) -> Option<Text> {
        let path = self.0.join(name);
        is_younger(fs::metadata(&path).ok()?.modified().ok()?, days).then_some(())?;
        Raw::checked(&fs::read_to_string(path).ok()?.into()).ok()?.text()
    }

    /// Removes the files that are older than `days`, and the oldest beyond the bounds.
    pub fn prune(&self, days: u32) -> io::Result<()> {
        let listing = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            listing => listing?,
        };
        let described = |file: fs::DirEntry| {
            let about = file.metadata().ok()?;
            Some((about.modified().ok()?, about.len(), file.path()))
        };
        let mut files: Vec<_> = listing.flatten().filter_map(described).collect();
        files.sort();
        let mut total = 0;
        for (newer, (written, bytes, path)) in files.into_iter().rev().enumerate() {
            total += bytes;
            if newer >= MOST_RESULTS || total > MOST_BYTES || !is_younger(written, days) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn is_younger(written: SystemTime, days: u32) -> bool {
    written.elapsed().unwrap_or_default() < Duration::from_hours(24) * days
}
