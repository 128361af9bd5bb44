//! Opens the file, brings it up to date, and sets it aside when it is damaged.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, Error, ErrorCode, config::DbConfig, ffi};

use super::{Access, Shared, Stamp, StoreError, history};
use crate::sync::lock;

/// A file's `user_version` counts those that it has had. Released ones never change.
const MIGRATIONS: [&str; 2] =
    [include_str!("migrations/001_first.sql"), include_str!("migrations/002_timelines.sql")];

pub struct Database {
    pub shared: Arc<Shared>,
    connection: Option<Connection>,
    /// False while a file that holds keys and grants has not been read, which writing ours would wipe.
    has_read_access: bool,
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
        let mut database = Self { shared, connection: None, has_read_access: false };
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
        if written.is_err() {
            // What was taken away stays away for now, and what was given does not count.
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
        if let Some(connection) = &mut self.connection {
            return Ok(work(connection)?);
        }
        // On a full disk there is no room for the index that lets others read along.
        let mut connection = self.connect("NORMAL").or_else(|_| self.connect("EXCLUSIVE"))?;
        match self.has_read_access {
            true => self.shared.access.load().write(&mut connection)?,
            false => self.shared.access.store(Arc::new(Access::read(&connection)?)),
        }
        self.has_read_access = true;
        Ok(work(self.connection.insert(connection))?)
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

    fn set_aside(&mut self, why: &Error) -> std::io::Result<()> {
        self.connection = None;
        let (path, aside) = (
            self.shared.path.display(),
            format!("{}.damaged-{}", self.shared.path.display(), Stamp::unique()),
        );
        fs::rename(&self.shared.path, &aside)?;
        let _ = fs::rename(format!("{path}-wal"), format!("{aside}-wal"));
        let _ = fs::remove_file(format!("{path}-shm"));
        let lost = if self.has_read_access { "history" } else { "history, app keys and grants" };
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
        self.connection.as_ref().map(|connection| {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)
        });
    }
}
