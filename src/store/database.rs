//! Opens the file, brings it up to date, and sets it aside when it is damaged.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::{path::PathBuf, sync::Arc, time::Duration};

use rusqlite::{Connection, Error, ErrorCode, config::DbConfig, ffi};

use super::{Access, Shared, Stamp, StoreError, history};
use crate::sync::lock;

/// A file's `user_version` counts those that it has had. Released ones never change.
const MIGRATIONS: [&str; 2] =
    [include_str!("migrations/001_first.sql"), include_str!("migrations/002_timelines.sql")];

pub struct Database {
    pub shared: Arc<Shared>,
    connection: Option<Connection>,
    /// Of the file and its log, when they were opened.
    inodes: [Option<u64>; 2],
    access: AccessIs,
}

/// How the keys and grants in memory stand to those in the file.
#[derive(PartialEq)]
enum AccessIs {
    /// Writing ours would wipe the file's.
    Unread,
    Saved,
    Unsaved,
}

enum Fault {
    Sql(Error),
    Newer(usize),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Sql(error)
    }
}

impl Database {
    /// Fails only for a file from a newer version.
    pub fn open(shared: Arc<Shared>) -> Result<Self, StoreError> {
        let mut database =
            Self { shared, connection: None, inodes: [None; 2], access: AccessIs::Unread };
        match database.exists().then(|| database.with(|_| Ok(()))) {
            Some(Err(newer @ StoreError::Newer { .. })) => return Err(newer),
            Some(Err(error)) => database.shared.note_outcome(Some(error.to_string())),
            Some(Ok(())) | None => {}
        }
        Ok(database)
    }

    pub fn exists(&self) -> bool {
        self.connection.is_some() || self.shared.path.exists()
    }

    /// If the file turns out to be damaged, `work` is done again on a new one.
    pub fn with<T>(
        &mut self,
        work: impl Fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let mut outcome = self.attempt(&work);
        if let Err(Fault::Sql(error)) = &outcome
            && matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            )
        {
            self.set_aside(error).map_err(|error| self.shared.unusable(&error))?;
            outcome = self.attempt(&work);
        }
        outcome.map_err(|fault| match fault {
            Fault::Sql(error) => self.shared.unusable(&error),
            Fault::Newer(found) => {
                StoreError::Newer { path: self.shared.path.clone(), found, known: MIGRATIONS.len() }
            }
        })
    }

    pub fn change_access<T>(
        &mut self,
        change: impl FnOnce(&mut Access) -> T,
    ) -> Result<T, StoreError> {
        self.with(|_| Ok(()))?;
        let mut access = Access::clone(&self.shared.access.load());
        let outcome = change(&mut access);
        let written = self.with(|connection| access.write(connection));
        self.access = if written.is_ok() { AccessIs::Saved } else { AccessIs::Unsaved };
        if written.is_err() {
            // What was taken away stays away, and what was given does not count.
            let old = self.shared.access.load();
            access.keys.retain(|hash, _| old.keys.contains_key(hash));
            access.grants.retain(|grant| old.grants.iter().any(|other| other.id == grant.id));
        }
        self.shared.access.store(Arc::new(access));
        self.shared.access_changed.send_replace(());
        written.map(|()| outcome)
    }

    pub fn prune(&mut self) {
        let Some(retention) = self.shared.retention.load_full().filter(|_| self.exists()) else {
            return;
        };
        if let Err(error) = self.with(|connection| history::prune(connection, *retention)) {
            self.shared.note_outcome(Some(format!("old history is not being removed: {error}")));
        }
    }

    fn attempt<T>(
        &mut self,
        work: &impl Fn(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        self.let_go_if_moved();
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.reconnect()?,
        };
        let connection = self.connection.insert(connection);
        if self.access == AccessIs::Unsaved && self.shared.access.load().write(connection).is_ok() {
            self.access = AccessIs::Saved;
        }
        Ok(work(connection)?)
    }

    fn reconnect(&mut self) -> Result<Connection, Fault> {
        // On a full disk there is no room for the index that lets others read along.
        let connection = self.connect("NORMAL").or_else(|_| self.connect("EXCLUSIVE"))?;
        let found = Access::read(&connection)?;
        self.inodes = self.find_inodes();
        self.access = match self.access {
            AccessIs::Unread => {
                self.shared.access.store(Arc::new(found));
                AccessIs::Saved
            }
            _ => AccessIs::Unsaved,
        };
        Ok(connection)
    }

    fn connect(&self, locking: &str) -> Result<Connection, Fault> {
        // SQLite gives its other files the mode of this one.
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.shared.path);
        let mut connection = Connection::open(&self.shared.path)?;
        // Until the file is known to be sound and ours, closing it must leave it as it is.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(Duration::from_secs(2))?;
        connection.pragma_update(None, "locking_mode", locking)?;
        let version = connection
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?
            as usize;
        let pending = MIGRATIONS.get(version..).ok_or(Fault::Newer(version))?;
        if version == 0
            && connection
                .query_one("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0))?
        {
            return Err(Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_NOTADB),
                Some("it is another program's".into()),
            )
            .into());
        }
        connection.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 8000000;
             PRAGMA cache_size = -1000; PRAGMA secure_delete = ON;",
        )?;
        if !pending.is_empty() {
            let transaction = connection.transaction()?;
            pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        Ok(connection)
    }

    /// With a log, SQLite goes on committing to a file that has been deleted or replaced.
    fn let_go_if_moved(&mut self) {
        let inodes = self.find_inodes();
        let Some(connection) = self.connection.take_if(|_| inodes != self.inodes) else { return };
        tracing::warn!("{} was moved or deleted while in use", self.shared.path.display());
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        drop(connection);
        // Our log would be played into the file that has taken the place of ours.
        if inodes[1] == self.inodes[1] {
            let _ = fs::remove_file(self.beside("-wal"));
        }
    }

    fn find_inodes(&self) -> [Option<u64>; 2] {
        ["", "-wal"].map(|ending| Some(self.beside(ending).metadata().ok()?.ino()))
    }

    fn beside(&self, ending: &str) -> PathBuf {
        let mut path = self.shared.path.clone();
        path.as_mut_os_string().push(ending);
        path
    }

    fn set_aside(&mut self, why: &Error) -> std::io::Result<()> {
        self.connection = None;
        let (path, aside) = (
            self.shared.path.display(),
            format!("{}.damaged-{}", self.shared.path.display(), Stamp::unique()),
        );
        fs::rename(&self.shared.path, &aside)?;
        let _ = fs::rename(self.beside("-wal"), format!("{aside}-wal"));
        let _ = fs::remove_file(self.beside("-shm"));
        let lost = match self.access {
            AccessIs::Unread => "history, app keys and grants",
            _ => "history",
        };
        let report =
            format!("{path} was damaged ({why}), and is kept as {aside}; {lost} had to start anew");
        tracing::error!("{report}");
        *lock(&self.shared.damage) = Some(report);
        Ok(())
    }
}

impl Drop for Database {
    /// Leaves one whole file behind, for whoever backs it up.
    fn drop(&mut self) {
        if self.access == AccessIs::Unsaved {
            let _ = self.with(|_| Ok(()));
        }
        self.connection.as_ref().map(|connection| {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)
        });
    }
}
