//! What outlives the daemon: runs, their timelines, the audit log, grants and app keys, in one SQLite file.
//!
//! Invariant: only this module knows SQL, and only its own thread touches the file once it is
//! open. History is queued and never waited for; a key or a grant is on disk before it counts.
//! Trouble with the file is reported, and stops nothing else.

mod access;
mod calls;
mod database;
mod history;
mod stamp;
mod stats;
mod timelines;
mod worker;

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, atomic::Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

pub use access::{Access, AppKey, Grant, KeySettings};
pub use calls::{AuditStatus, CallFilter, CallRow};
pub use history::{DAY, Retention, RunRow};
pub use stamp::{Micros, Stamp};
pub use stats::Stats;
pub use timelines::{RunFilter, Summary, TimelineRow, Tokens, Verdict};

use crate::config::Paths;
use crate::json::Raw;
use crate::sync::{lock, unblock};
use database::Database;
use stats::Census;
use worker::Shared;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "{} was written by a newer toolmux (format {found}; this version reads up to {known}). Upgrade toolmux, or move the file away",
        path.display()
    )]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("toolmux is already running with the state in {}; stop it, or give this one its own XDG_STATE_HOME and XDG_RUNTIME_DIR", .0.display())]
    InUse(PathBuf),
    #[error("could not use {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
}

pub struct Store {
    shared: Arc<Shared>,
    worker: Mutex<Option<JoinHandle<()>>>,
    calls_changed: watch::Sender<()>,
}

impl Store {
    /// Reads the keys and grants. A file that does not exist is made when there is something to write.
    pub fn open(paths: &Paths) -> Result<Arc<Self>, StoreError> {
        let shared = Arc::new(Shared::new(paths.state.join("toolmux.db")));
        let claim = claim(paths)?;
        let database = Database::open(shared.clone())?;
        let worker = std::thread::spawn(move || {
            worker::run(database);
            drop(claim);
        });
        Ok(Arc::new(Self {
            shared,
            worker: Mutex::new(Some(worker)),
            calls_changed: <_>::default(),
        }))
    }

    /// A store that holds nothing and takes nothing, for a command that has no use for the file.
    pub fn none() -> Arc<Self> {
        let shared = Shared::new(PathBuf::new());
        shared.push(|queue| queue.is_closed = true);
        Arc::new(Self {
            shared: Arc::new(shared),
            worker: Mutex::default(),
            calls_changed: <_>::default(),
        })
    }

    pub fn access(&self) -> arc_swap::Guard<Arc<Access>> {
        self.shared.access.load()
    }

    /// Signals each change of the keys or grants.
    pub fn watch_access(&self) -> watch::Receiver<()> {
        self.shared.access_changed.subscribe()
    }

    /// Signals each change of the audit log.
    pub fn watch_calls(&self) -> watch::Receiver<()> {
        self.calls_changed.subscribe()
    }

    /// Takes effect, and resolves, only once the change is on disk.
    pub async fn change_access<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Access) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        self.on_worker(|database| database.change_access(change)).await
    }

    /// Nothing is pruned until this has been called.
    pub fn retain(&self, retention: Retention) {
        if self.shared.retention.swap(Some(retention.into())).is_none_or(|old| *old != retention) {
            self.shared.push(|queue| queue.jobs.push(Box::new(Database::prune)));
        }
    }

    /// Replaces an earlier row of the same run, even one that is still queued.
    pub fn save_run(&self, id: Stamp, row: RunRow) {
        match self.keeps_text() {
            true => self.shared.push(|queue| queue.add_run(id, row)),
            false => self.shared.has_gaps.store(true, Ordering::Relaxed),
        }
    }

    pub fn log_call(&self, mut row: CallRow) {
        row.arguments.take_if(|_| !self.keeps_text());
        self.shared.push(|queue| queue.add_call(row));
        // Unlike `send_replace`, it does nothing while nobody watches.
        let _ = self.calls_changed.send(());
    }

    /// Adds to an earlier timeline of the same run.
    pub fn save_timeline(&self, row: TimelineRow) {
        self.shared.push(|queue| queue.add_timeline(row));
    }

    pub fn keeps_text(&self) -> bool {
        self.shared.retention.load().as_ref().is_some_and(|retention| retention.days > 0)
    }

    /// Whether every run that was saved can be read again. An older state of one would be worse
    /// than none: it may hold a question that has since been answered.
    pub fn has_every_run(&self) -> bool {
        self.keeps_text() && !self.shared.has_gaps.load(Ordering::Relaxed)
    }

    /// Waits until all that has been queued would survive a power cut.
    pub async fn sync(&self) -> Result<(), StoreError> {
        self.on_worker(|database| database.with(history::sync)).await
    }

    /// Oldest first, each as `read` makes it.
    pub async fn run_heads<T: Send + 'static>(
        &self,
        read: fn(&str) -> Option<T>,
    ) -> Result<Vec<(Stamp, T)>, StoreError> {
        self.query(move |connection| history::heads(connection, read)).await
    }

    pub async fn run_bodies(
        &self,
        ids: Vec<Stamp>,
        most_bytes: usize,
    ) -> Result<Vec<(Stamp, Raw)>, StoreError> {
        self.query(move |connection| history::bodies(connection, &ids, most_bytes)).await
    }

    /// Newest first.
    pub async fn calls(&self, filter: CallFilter) -> Result<Vec<CallRow>, StoreError> {
        self.query(move |connection| calls::read(connection, &filter)).await
    }

    /// Newest first.
    pub async fn summaries(&self, filter: RunFilter) -> Result<Vec<Summary>, StoreError> {
        self.query(move |connection| timelines::summaries(connection, &filter)).await
    }

    /// With its steps.
    pub async fn timeline(&self, id: Stamp) -> Result<Option<(Summary, String)>, StoreError> {
        self.query(move |connection| timelines::find(connection, id)).await
    }

    /// Of the `window` that ends now, with the time that counting took.
    pub async fn stats(&self, window: Duration) -> Result<(Stats, Duration), StoreError> {
        let counted = self.query(move |connection| {
            let started = Instant::now();
            Ok(Some((Census::new(window).take(connection)?.into_stats(), started.elapsed())))
        });
        Ok(counted.await?.unwrap_or_else(|| (Census::new(window).into_stats(), Duration::ZERO)))
    }

    /// Leaves no trace of the runs, timelines and calls in the file. Keys and grants stay.
    pub async fn clear_history(&self) -> Result<(), StoreError> {
        let cleared = self.query(history::clear).await;
        self.calls_changed.send_replace(());
        cleared
    }

    /// Damaged files that were set aside. They hold history too, and are the user's to delete.
    pub async fn set_aside(&self) -> Vec<String> {
        let path = self.shared.path.clone();
        let list = move || {
            let files = std::fs::read_dir(path.parent()?)
                .ok()?
                .flatten()
                .map(|file| file.path().display().to_string());
            Some(
                files
                    .filter(|file| file.starts_with(&format!("{}.damaged-", path.display())))
                    .collect(),
            )
        };
        unblock(list).await.unwrap_or_default()
    }

    /// What has gone wrong with the file, for as long as it matters.
    pub fn troubles(&self) -> Vec<String> {
        [&self.shared.damage, &self.shared.failure]
            .into_iter()
            .filter_map(|trouble| lock(trouble).clone())
            .collect()
    }

    /// Writes what is queued.
    pub async fn close(&self) {
        self.shared.push(|queue| queue.is_closed = true);
        let worker = lock(&self.worker).take();
        unblock(|| worker.map(JoinHandle::join)).await;
    }

    /// With no file there is nothing to read, and none is made.
    async fn query<T: Default + Send + 'static>(
        &self,
        query: impl Fn(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.on_worker(
            |database| if database.exists() { database.with(query) } else { Ok(T::default()) },
        )
        .await
    }

    async fn on_worker<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (sender, receiver) = oneshot::channel();
        self.shared
            .push(|queue| queue.jobs.push(Box::new(|database| drop(sender.send(job(database))))));
        receiver.await.unwrap_or_else(|_| Err(self.shared.unusable(&"it is closed")))
    }
}

/// Keeps every other toolmux off the state.
fn claim(paths: &Paths) -> Result<File, StoreError> {
    let path = paths.state.join("daemon.lock");
    let opened =
        paths.create_state_dir().map_err(std::io::Error::other).and_then(|()| File::create(&path));
    let lock = opened.map_err(|error| StoreError::Unusable {
        path,
        cause: crate::wording::with_causes(&error),
    })?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(paths.state.clone())),
        _ => Ok(lock),
    }
}
