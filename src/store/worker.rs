//! The queue of writes, and the thread that works it off.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use rusqlite::Connection;
use tokio::sync::watch;

use super::{Access, CallRow, Database, Retention, RunRow, Stamp, StoreError, TimelineRow};
use super::{calls, history, timelines};
use crate::sync::lock;

/// Rows wait this long for company, so that a busy daemon commits rarely. A kill loses no more.
const BATCH_WINDOW: Duration = Duration::from_millis(25);
/// Nothing depends on a timeline, so it waits longer for a commit that it can join.
const TIMELINE_WINDOW: Duration = Duration::from_secs(1);
const MOST_LEISURELY_BYTES: usize = 256 << 10;
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// What may pile up behind a stalled disk. Past it, history is dropped and chats go on.
const MOST_QUEUED_BYTES: usize = 64 << 20;
const ROW_BYTES: usize = 256;

type Job = Box<dyn FnOnce(&mut Database) + Send>;

pub struct Shared {
    pub path: PathBuf,
    pub access: ArcSwap<Access>,
    pub access_changed: watch::Sender<()>,
    pub retention: ArcSwapOption<Retention>,
    /// That a damaged file was set aside.
    pub damage: Mutex<Option<String>>,
    /// Why the last write failed, until one succeeds.
    pub failure: Mutex<Option<String>>,
    /// Whether any run since the start has failed to reach the disk, or was not meant to.
    pub has_gaps: AtomicBool,
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
pub struct Queue {
    runs: BTreeMap<Stamp, RunRow>,
    calls: BTreeMap<Stamp, CallRow>,
    timelines: Vec<TimelineRow>,
    bytes: usize,
    pub jobs: Vec<Job>,
    pub is_closed: bool,
}

/// How soon the thread has to act.
#[derive(PartialEq, PartialOrd)]
enum Haste {
    Idle,
    Leisurely,
    Soon,
    Now,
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

    pub fn add_timeline(&mut self, row: TimelineRow) {
        if self.has_room(row.steps.len()) {
            self.timelines.push(row);
        }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes += bytes + ROW_BYTES;
        self.bytes <= MOST_QUEUED_BYTES
    }

    fn haste(&self) -> Haste {
        let has_only_timelines = self.runs.is_empty() && self.calls.is_empty();
        match self.bytes {
            _ if self.is_closed || !self.jobs.is_empty() => Haste::Now,
            0 => Haste::Idle,
            ..MOST_LEISURELY_BYTES if has_only_timelines => Haste::Leisurely,
            _ => Haste::Soon,
        }
    }

    fn write(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        let transaction = connection.transaction()?;
        history::write(&transaction, &self.runs)?;
        calls::write(&transaction, &self.calls)?;
        timelines::write(&transaction, &self.timelines)?;
        transaction.commit()
    }
}

impl Shared {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            access: ArcSwap::default(),
            access_changed: watch::Sender::default(),
            retention: ArcSwapOption::empty(),
            damage: Mutex::default(),
            failure: Mutex::default(),
            has_gaps: AtomicBool::new(false),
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
        let before = queue.haste();
        add(&mut queue);
        if queue.haste() > before {
            self.has_work.notify_one();
        }
    }

    pub fn unusable(&self, cause: &dyn std::fmt::Display) -> StoreError {
        StoreError::Unusable { path: self.path.clone(), cause: cause.to_string() }
    }

    pub fn note_outcome(&self, failure: Option<String>) {
        self.has_gaps.fetch_or(failure.is_some(), Ordering::Relaxed);
        let mut last = lock(&self.failure);
        match &failure {
            Some(failure) if last.as_ref() != Some(failure) => tracing::error!("{failure}"),
            None if last.is_some() => tracing::info!("history is being saved again"),
            _ => {}
        }
        *last = failure;
    }

    fn take(&self) -> Queue {
        let mut queue = lock(&self.queue);
        for (haste, longest) in [
            (Haste::Idle, PRUNE_EVERY),
            (Haste::Leisurely, TIMELINE_WINDOW),
            (Haste::Soon, BATCH_WINDOW),
        ] {
            let waited =
                self.has_work.wait_timeout_while(queue, longest, |queue| queue.haste() == haste);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        let emptied = Queue { is_closed: queue.is_closed, ..Queue::default() };
        std::mem::replace(&mut queue, emptied)
    }
}

pub fn run(mut database: Database) {
    let (shared, mut pruned_at, mut unpruned_bytes) = (database.shared.clone(), Instant::now(), 0);
    loop {
        let queue = shared.take();
        let bytes = queue.bytes;
        if bytes > 0 {
            let written = database.with(|connection| queue.write(connection)).err();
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
        queue.jobs.into_iter().for_each(|job| job(&mut database));
        if queue.is_closed {
            return;
        }
    }
}
