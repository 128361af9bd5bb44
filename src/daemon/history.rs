//! Bounds and erases history, in every place that holds some.

use std::{io, path::PathBuf};

use super::Daemon;
use crate::config::{Limits, Paths};
use crate::store::StoreError;
use crate::{files, sync::unblock};

#[derive(Debug, thiserror::Error)]
pub enum ClearError {
    #[error("The runs and the audit log could not be erased: {0}.")]
    Store(StoreError),
    #[error("The large results that were kept could not be erased: {0}.")]
    Results(io::Error),
    #[error("What was typed in `toolmux chat` could not be erased: {0}.")]
    TypedLines(io::Error),
}

/// Where `toolmux chat` keeps what was typed.
pub fn typed_lines_file(paths: &Paths) -> PathBuf {
    paths.state.join("chat-history.json")
}

impl Daemon {
    pub(super) fn retain_history(&self, limits: &Limits) {
        self.memory.retain(limits);
        self.toolbox.results.retain(limits.history_days);
    }

    /// A place that fails does not keep the others from being erased.
    pub async fn clear_history(&self) -> Result<(), ClearError> {
        let store = self.memory.clear().await.map_err(ClearError::Store);
        self.telemetry.history_cleared().await;
        let results = self.toolbox.results.clear().await.map_err(ClearError::Results);
        let file = typed_lines_file(&self.snapshot().config.paths);
        let typed = unblock(move || files::remove(&file)).await.map_err(ClearError::TypedLines);
        store.and(results).and(typed)
    }
}
