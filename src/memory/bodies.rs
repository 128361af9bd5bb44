//! The records that were used last, so that a chat under way never waits for the disk.

use std::collections::{BTreeMap, HashMap};

use crate::{json::Raw, store::Stamp};

const MOST_BYTES: usize = 4 << 20;
const MOST_BYTES_WITHOUT_DISK: usize = 24 << 20;
/// What an entry costs besides its text.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
pub struct Bodies {
    pub are_on_disk: bool,
    by_id: HashMap<Stamp, (Raw, u64)>,
    by_last_use: BTreeMap<u64, Stamp>,
    clock: u64,
    clock_at_last_sweep: u64,
    bytes: usize,
}

impl Bodies {
    pub fn get(&mut self, id: Stamp) -> Option<Raw> {
        let body = self.remove(id)?;
        self.put(id, body.clone());
        Some(body)
    }

    /// `body` should hold no spare room.
    pub fn put(&mut self, id: Stamp, body: Raw) {
        self.remove(id);
        self.bytes += body.as_str().len() + ENTRY_BYTES;
        let most = if self.are_on_disk { MOST_BYTES } else { MOST_BYTES_WITHOUT_DISK };
        while self.bytes > most
            && let Some((_, &oldest)) = self.by_last_use.first_key_value()
        {
            self.remove(oldest);
        }
        self.clock += 1;
        self.by_last_use.insert(self.clock, id);
        self.by_id.insert(id, (body, self.clock));
    }

    /// Those that have not been used since the last call.
    pub fn forget_unused(&mut self) {
        let swept = std::mem::replace(&mut self.clock_at_last_sweep, self.clock);
        while let Some((_, &id)) = self.by_last_use.range(..=swept).next() {
            self.remove(id);
        }
        self.by_id.shrink_to_fit();
    }

    /// For what was read from disk, during which the record may have changed.
    pub fn put_unless_newer(&mut self, id: Stamp, body: Raw) {
        if !self.by_id.contains_key(&id) {
            self.put(id, body);
        }
    }

    pub fn remove(&mut self, id: Stamp) -> Option<Raw> {
        let (body, last_use) = self.by_id.remove(&id)?;
        self.by_last_use.remove(&last_use);
        self.bytes -= body.as_str().len() + ENTRY_BYTES;
        Some(body)
    }
}
