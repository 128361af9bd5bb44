//! Keeps large results whole, so that a model can read the parts that it needs.
//!
//! Invariant: a result is found only under the caller that kept it. Keeping one copies nothing
//! large and waits for nothing; its file is written a moment later, on another thread.

mod folder;
mod path;
pub(crate) mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

pub use reader::{READ_TOOL, definition, id_in};

use crate::json::{Raw, Text};
use crate::sync::{lock, unblock};
use folder::Folder;

const MEMORY_BYTES: usize = 16 << 20;
const MOST_RESULTS: usize = 2048;
const WRITE_DELAY: Duration = Duration::from_secs(1);
/// A shorter text is copied, because sharing would hold on to the whole message that it came in.
const SHARE_FROM: usize = 64 * 1024;

pub struct Results {
    state: Mutex<State>,
    /// Locked only on threads that may block.
    folder: Mutex<Folder>,
    write_now: Notify,
}

#[derive(Default)]
struct State {
    held: Queue,
    unwritten: Queue,
    /// Those of `held` whose files have been written.
    on_disk: HashSet<String>,
    days: u32,
    is_writer_due: bool,
}

/// By file name, oldest first.
#[derive(Default)]
struct Queue {
    texts: IndexMap<String, Text>,
    bytes: usize,
}

impl Queue {
    /// The newest stays, however large it is.
    fn push(&mut self, name: String, text: Text, most_bytes: usize) {
        self.bytes += text.escaped().len();
        self.bytes -= self.texts.insert(name, text).map_or(0, |old| old.escaped().len());
        while self.texts.len() > MOST_RESULTS || self.bytes > most_bytes && self.texts.len() > 1 {
            let oldest = self.texts.shift_remove_index(0);
            self.bytes -= oldest.map_or(0, |(_, text)| text.escaped().len());
        }
    }

    fn remove_all(&mut self, names: &HashSet<String>) {
        self.texts.retain(|name, _| !names.contains(name));
        self.texts.shrink_to_fit();
        self.bytes = self.texts.values().map(|text| text.escaped().len()).sum();
    }
}

impl Results {
    /// Writes nothing until it is told to [`retain`](Self::retain).
    pub fn new(state_folder: &Path) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            folder: Mutex::new(Folder(state_folder.join("results"))),
            write_now: Notify::new(),
        })
    }

    /// Keeps files for this many days, and with 0 none.
    pub fn retain(self: &Arc<Self>, days: u32) {
        lock(&self.state).days = days;
        let results = self.clone();
        tokio::task::spawn_blocking(move || results.write());
    }

    /// Gives the id to read it by. The same text gets the same id, so a prompt that names it
    /// stays the same from turn to turn.
    pub fn keep(self: &Arc<Self>, caller: &str, text: &Text) -> String {
        let id = format!("r{:012x}", xxh3_64(text.escaped().as_bytes()) >> 16);
        let (name, mut state) = (file_name(caller, &id), lock(&self.state));
        if let Some(at) = state.held.texts.get_index_of(&name) {
            let last = state.held.texts.len() - 1;
            state.held.texts.move_index(at, last);
            return id;
        }
        let is_short = text.escaped().len() < SHARE_FROM;
        let copy = is_short.then(|| Raw::checked(&text.raw().as_str().into()).ok()?.text());
        let text = copy.flatten().unwrap_or_else(|| text.clone());
        state.held.push(name.clone(), text.clone(), MEMORY_BYTES);
        if state.days > 0 {
            state.unwritten.push(name, text, 2 * MEMORY_BYTES);
            if !std::mem::replace(&mut state.is_writer_due, true) {
                tokio::spawn(self.clone().write_soon());
            }
            if state.unwritten.bytes > MEMORY_BYTES / 2 {
                self.write_now.notify_one();
            }
        }
        id
    }

    /// If `text` is over `bytes`, keeps it. Gives its id, and its start with how to read on.
    pub fn cut(
        self: &Arc<Self>,
        caller: &str,
        text: &Text,
        bytes: usize,
    ) -> Option<(String, Text)> {
        reader::first_page(text, bytes, || self.keep(caller, text))
    }

    /// Answers a call of `toolmux_read_result` in about `bytes`, or says what is wrong with it.
    pub async fn read(
        self: &Arc<Self>,
        caller: &str,
        arguments: &Raw,
        bytes: usize,
    ) -> Result<String, String> {
        let request = reader::Request::read(arguments)?;
        let (results, name) = (self.clone(), file_name(caller, &request.id));
        unblock(move || {
            let text = results.find(&name).ok_or(
                "There is no result with that `id`, or it is no longer kept. Call its tool again.",
            )?;
            request.answer(&text.decode(), bytes)
        })
        .await
    }

    /// Forgets every result, and removes the files.
    pub async fn clear(self: &Arc<Self>) -> std::io::Result<()> {
        let results = self.clone();
        unblock(move || {
            let folder = lock(&results.folder);
            let mut state = lock(&results.state);
            (state.held, state.unwritten, state.on_disk) = Default::default();
            drop(state);
            folder.prune(0)
        })
        .await
    }

    /// Frees the memory of the results that can be read from their files.
    pub fn let_go(&self) {
        let State { held, on_disk, days, .. } = &mut *lock(&self.state);
        let on_disk = std::mem::take(on_disk);
        // With no days left, the files are about to be removed.
        if *days > 0 {
            held.remove_all(&on_disk);
        }
    }

    /// Writes what is still to be written.
    pub async fn flush(self: &Arc<Self>) {
        if lock(&self.state).is_writer_due {
            let results = self.clone();
            unblock(move || results.write()).await;
        }
    }

    async fn write_soon(self: Arc<Self>) {
        loop {
            let _ = tokio::time::timeout(WRITE_DELAY, self.write_now.notified()).await;
            self.flush().await;
            let mut state = lock(&self.state);
            if state.unwritten.texts.is_empty() {
                state.is_writer_due = false;
                return;
            }
        }
    }

    fn write(&self) {
        let folder = lock(&self.folder);
        let mut state = lock(&self.state);
        let (unwritten, days) = (std::mem::take(&mut state.unwritten), state.days);
        drop(state);
        let mut written = HashSet::new();
        let stored =
            unwritten.texts.into_iter().filter(|_| days > 0).try_for_each(|(name, text)| {
                folder.store(&name, &text).map(|()| _ = written.insert(name))
            });
        if let Err(error) = stored.and(folder.prune(days)) {
            tracing::warn!("large results are kept only in memory: {error}");
        }
        let State { held, on_disk, .. } = &mut *lock(&self.state);
        on_disk.extend(written);
        on_disk.retain(|name| days > 0 && held.texts.contains_key(name));
    }

    fn find(&self, name: &str) -> Option<Text> {
        let state = lock(&self.state);
        let held = state.held.texts.get(name).or(state.unwritten.texts.get(name)).cloned();
        let days = state.days;
        drop(state);
        held.or_else(|| lock(&self.folder).load(name, days))
    }
}

/// A hash, so that nothing that a model writes as an id is ever part of a path.
fn file_name(caller: &str, id: &str) -> String {
    use sha2::{Digest, Sha256};
    hex::encode(&Sha256::digest(format!("{caller}\0{id}"))[..16])
}
