//! The lines typed in earlier chats, kept for as long as all other history.
//!
//! Invariant: the file is read again for each change, so what has been erased stays erased.

use std::{fs, io, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::config::Paths;
use crate::store::Stamp;
use crate::{daemon, files};

pub const MOST_ENTRIES: usize = 1000;
/// A longer one was pasted, and is recalled in its own chat only.
const LONGEST_ENTRY_BYTES: usize = 4096;

pub struct History {
    file: PathBuf,
    lifetime: Duration,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    time: Stamp,
    text: String,
}

impl History {
    pub fn new(paths: &Paths, days: u32) -> Self {
        Self { file: daemon::typed_lines_file(paths), lifetime: Duration::from_hours(24) * days }
    }

    /// Oldest first. What has expired also leaves the disk.
    pub fn load(&self) -> Vec<String> {
        let entries = self.read();
        // A folder that cannot be written to is reported with the first line.
        let _ = self.write(&entries);
        entries.into_iter().map(|entry| entry.text).collect()
    }

    pub fn add(&self, text: &str) -> io::Result<()> {
        if self.lifetime.is_zero() || text.len() > LONGEST_ENTRY_BYTES {
            return Ok(());
        }
        let mut entries = self.read();
        entries.retain(|entry| entry.text != text);
        entries.push(Entry { time: Stamp::now(), text: text.into() });
        self.write(&entries[entries.len().saturating_sub(MOST_ENTRIES)..])
    }

    fn read(&self) -> Vec<Entry> {
        let text = fs::read(&self.file).unwrap_or_default();
        let mut entries: Vec<Entry> = serde_json::from_slice(&text).unwrap_or_default();
        let oldest = Stamp::now().before(self.lifetime);
        entries.retain(|entry| !self.lifetime.is_zero() && entry.time > oldest);
        entries
    }

    fn write(&self, entries: &[Entry]) -> io::Result<()> {
        match entries {
            [] => files::remove(&self.file),
            _ => files::replace(&self.file, &serde_json::to_vec(entries)?),
        }
    }
}
