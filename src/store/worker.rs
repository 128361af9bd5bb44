//! The queue of writes, and the thread that works it off.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};

use super::{Access, CallRow, Database, Retention, RunRow, Stamp, StoreError, history};
use crate::sync::lock;

/// Rows wait this long for company, so that a busy daemon commits rarely. A kill loses no more.
const BATCH_WINDOW: Duration = Duration::from_millis(25);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// What may pile up behind a stalled disk. Past it, history is dropped and chats go on.
const MOST_QUEUED_BYTES: usize = 64 << 20;
const ROW_BYTES: usize = 256;

type Job = Box<dyn FnOnce(&mut Database) + Send>;

pub struct Shared {
    pub path: PathBuf,
    pub access: ArcSwap<Access>,
    pub retention: ArcSwapOption<Retention>,
    /// That a damaged file was set aside.
    pub damage: Mutex<Option<String>>,
    /// Why the last write failed, until one succeeds.
    pub failure: Mutex<Option<String>>,
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
pub struct Queue {
    runs: BTreeMap<Stamp, RunRow>,
    calls: BTreeMap<Stamp, CallRow>,
    bytes: usize,
    pub jobs: Vec<Job>,
    pub is_closed: bool,
}

impl Queue {
    pub fn add_run(&mut self, id: Stamp, row: RunRow) {
        if self.has_room(row.body.as_ref().map_or(0, |body| body.as_str().len())) {
            self.runs.insert(id, row);
        }
    }

    pub fn add_call(&mut self, row: CallRow) {
        if self.has_room(row.arguments.as_ref().map_or(0, String::len)) {
            self.calls.insert(row.id, row);
        }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes += bytes + ROW_BYTES;
        self.bytes <= MOST_QUEUED_BYTES
    }

    fn is_urgent(&self) -> bool {
        self.is_closed || !self.jobs.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.bytes == 0 && !self.is_urgent()
    }
}

impl Shared {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            access: ArcSwap::default(),
            retention: ArcSwapOption::empty(),
            damage: Mutex::default(),
            failure: Mutex::default(),
            queue: Mutex::default(),
            has_work: Condvar::new(),
        }
    }

    /// Wakes the thread only when it would otherwise sleep too long.
    pub fn push(&self, add: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        if queue.is_closed {
            return;
        }
        let was_empty = queue.is_empty();
        add(&mut queue);
        if was_empty || queue.is_urgent() {
            self.has_work.notify_one();
        }
    }

    pub fn unusable(&self, cause: &dyn std::fmt::Display) -> StoreError {
        StoreError::Unusable { path: self.path.clone(), cause: cause.to_string() }
    }

    pub fn note_outcome(&self, failure: Option<String>) {
        let mut last = lock(&self.failure);
        match &failure {
            Some(failure) if last.as_ref() != Some(failure) => tracing::error!("{failure}"),
            None if last.is_some() => tracing::info!("history is being saved again"),
            _ => {}
        }
        *last = failure;
    }

    fn take(&self) -> Queue {
        let wait = |queue, longest, is_waiting: fn(&mut Queue) -> bool| {
            self.has_work
                .wait_timeout_while(queue, longest, is_waiting)
                .unwrap_or_else(PoisonError::into_inner)
                .0
        };
        let queue = wait(lock(&self.queue), PRUNE_EVERY, |queue| queue.is_empty());
        let mut queue = wait(queue, BATCH_WINDOW, |queue| !queue.is_urgent());
        let emptied = Queue { is_closed: queue.is_closed, ..Queue::default() };
        std::mem::replace(&mut queue, emptied)
    }
}

pub fn run(mut database: Database) {
    let (shared, mut pruned_at, mut unpruned_bytes) = (database.shared.clone(), Instant::now(), 0);
    loop {
        let Queue { runs, calls, bytes, jobs, is_closed } = shared.take();
        if bytes > 0 {
            let written =
                database.with(|connection| history::write(connection, &runs, &calls)).err();
            let lost = written
                .map(|error| error.to_string())
                .or((bytes > MOST_QUEUED_BYTES).then(|| "the disk cannot keep up".into()));
            shared.note_outcome(
                lost.map(|why| format!("history is not being saved, but chats go on: {why}")),
            );
        }
        unpruned_bytes += bytes as u64;
        // Often enough that the file overshoots its bound by a tenth at most.
        let is_due = shared
            .retention
            .load()
            .as_ref()
            .is_some_and(|retention| unpruned_bytes > retention.bytes / 10);
        if is_due || pruned_at.elapsed() >= PRUNE_EVERY {
            database.prune();
            (pruned_at, unpruned_bytes) = (Instant::now(), 0);
        }
        jobs.into_iter().for_each(|job| job(&mut database));
        if is_closed {
            return;
        }
    }
}
