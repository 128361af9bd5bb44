//! The private file that holds what is known about one server's login.
//!
//! Invariant: it is written only under a lock that all processes share, and replaced whole, so
//! reading it needs no lock.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::time::timeout;
use url::Url;

use super::{OAuthError, grant::Grant, web};
use crate::{files, sync::unblock};

/// Whoever holds the lock makes at most one request.
const LONGEST_WAIT: Duration = web::TIMEOUT.saturating_mul(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub grant: Option<Grant>,
    /// The server's last `WWW-Authenticate`, which says where to log in and what to ask for.
    pub challenge: Option<String>,
    /// What the server has found lacking since the last login.
    pub lacking_scopes: IndexSet<String>,
}

#[derive(Clone)]
pub struct Vault {
    folder: PathBuf,
    file: PathBuf,
}

pub struct Locked<'a> {
    pub record: Record,
    vault: &'a Vault,
    _lock: File,
}

impl Vault {
    pub fn new(state: &Path, server: &Url) -> Self {
        let folder = state.join("oauth");
        let file = folder.join(format!("{}.json", hex::encode(Sha256::digest(server.as_str()))));
        Self { folder, file }
    }

    /// A damaged file reads as empty, so that a new login mends it.
    pub async fn read(&self) -> Result<Record, OAuthError> {
        self.work(|_, file| match fs::read(file) {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).unwrap_or_default()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Record::default()),
            Err(error) => Err(error),
        })
        .await
    }

    pub async fn lock(&self) -> Result<Locked<'_>, OAuthError> {
        let lock = self.work(|folder, file| {
            files::create_private_folder(folder)?;
            let mut options = OpenOptions::new();
            let lock = options.create(true).append(true).mode(0o600);
            let lock = lock.open(file.with_extension("lock"))?;
            lock.lock().map(|()| lock)
        });
        let lock = timeout(LONGEST_WAIT, lock).await.map_err(|_| {
            OAuthError::Renewal("another toolmux process does not let go of it".into())
        })??;
        Ok(Locked { record: self.read().await?, vault: self, _lock: lock })
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, OAuthError> {
        let Self { folder, file } = self.clone();
        unblock(move || {
            work(&folder, &file).map_err(|cause| OAuthError::Storage { path: folder, cause })
        })
        .await
    }
}

impl Locked<'_> {
    /// Waits for the disk: the refresh token that this replaces may no longer work.
    pub async fn save(&self) -> Result<(), OAuthError> {
        let record = self.record.clone();
        let write = move |folder: &Path, file: &Path| {
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(&record)?)?;
            draft.as_file().sync_all()?;
            draft.persist(file)?;
            File::open(folder)?.sync_all()
        };
        self.vault.work(write).await
    }

    pub async fn erase(self) -> Result<Record, OAuthError> {
        self.vault.work(|_, file| files::remove(file)).await.map(|()| self.record)
    }
}
