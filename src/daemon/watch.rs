//! Reloads when one of the configuration's files changes.
//!
//! Folders are watched rather than files, because editors save by renaming, and because a file
//! that does not exist yet matters too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::{sync::Notify, time::timeout};

use super::{Daemon, Reload};
use crate::config::Trust;
use crate::sync::unblock;

/// Saving a file takes several steps, and the file is whole only after the last.
const QUIET: Duration = Duration::from_millis(150);
/// A file that is written all the time is read now and then all the same.
const MOST_DELAYS: usize = 20;

pub async fn follow_files(daemon: Arc<Daemon>) {
    let mut watch = Watch::default();
    loop {
        let reloaded = daemon.reloads.done.notified();
        let wanted = Targets::now(&daemon).await;
        if wanted != watch.targets {
            // Whatever happened before the new watch began has gone unseen.
            if !wanted.files.is_empty() {
                watch.changed.notify_one();
            }
            watch.begin(wanted);
        }
        tokio::select! {
            () = reloaded => continue,
            () = watch.changed.notified() => {}
        }
        watch.until_quiet().await;
        // A folder may have been replaced by one of the same name, and a watch stays with the old one.
        watch.begin(Targets::now(&daemon).await);
        // A failure is logged and kept by `take_files`.
        let _ = daemon.take_files(Reload::FilesChanged).await;
    }
}

#[derive(Default)]
struct Watch {
    targets: Targets,
    watcher: Option<RecommendedWatcher>,
    changed: Arc<Notify>,
}

impl Watch {
    fn begin(&mut self, targets: Targets) {
        let started =
            (!targets.files.is_empty()).then(|| targets.clone().watch(self.changed.clone()));
        self.watcher = started.transpose().unwrap_or_else(|error| {
            tracing::warn!("changes to the files need `toolmux reload`: {error}");
            None
        });
        self.targets = targets;
    }

    async fn until_quiet(&self) {
        for _ in 0..MOST_DELAYS {
            if timeout(QUIET, self.changed.notified()).await.is_err() {
                break;
            }
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Targets {
    files: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

impl Targets {
    async fn now(daemon: &Daemon) -> Self {
        let config = daemon.snapshot().config.clone();
        if !config.settings.features.live_reload {
            return Self::default();
        }
        let files = config.sources.files.keys().cloned().chain([Trust::path(&config.paths)]);
        let files: Vec<_> = files.collect();
        unblock(move || Self::of(&files)).await
    }

    /// Each file where it is named and where its links lead, under the nearest folder that exists.
    fn of(named: &[PathBuf]) -> Self {
        let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
        for file in
            named.iter().cloned().chain(named.iter().filter_map(|file| file.canonicalize().ok()))
        {
            let Some(folder) = file.ancestors().skip(1).find(|folder| folder.is_dir()) else {
                continue;
            };
            // One folder under two names would be reported under only one.
            let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
            files.insert(real.join(file.strip_prefix(folder).unwrap_or(&file)));
            folders.insert(real);
        }
        Self { files, folders }
    }

    fn watch(self, changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
        let Self { files, folders } = self;
        let matters = move |path: &Path| files.iter().any(|file| file.starts_with(path));
        let on_event = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| {
                event.need_rescan() || event.paths.iter().any(|path| matters(path))
            }) {
                changed.notify_one();
            }
        };
        // Not each write, because the store is in one of the folders.
        let kinds = EventKindMask::CORE
            .difference(EventKindMask::MODIFY_DATA)
            .union(EventKindMask::ACCESS_CLOSE);
        let mut watcher =
            RecommendedWatcher::new(on_event, notify::Config::default().with_event_kinds(kinds))?;
        folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
        Ok(watcher)
    }
}
