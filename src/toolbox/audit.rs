//! Writes one line of the audit log for every call that comes to the door.
//!
//! Invariant: the line is written when the value is dropped, so no way out of a call misses it.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Caller, Denial, Entry};
use crate::json::Raw;
use crate::store::{CallRow, Stamp, Store};
use crate::supervisor::CallError;
use crate::wording::excerpt;

const ARGUMENT_BYTES: usize = 8192;

pub struct Audit {
    store: Arc<Store>,
    row: Option<CallRow>,
    dispatched_at: Option<Instant>,
}

impl Audit {
    pub fn open(store: &Arc<Store>, entry: &Entry, arguments: &Raw, caller: &Caller) -> Self {
        let masked = entry.launch.secrets.mask(excerpt(arguments.as_str(), 2 * ARGUMENT_BYTES));
        let row = CallRow {
            id: Stamp::unique(),
            run: caller.run,
            caller: caller.name.clone(),
            server: entry.server.name.clone(),
            tool: entry.tool.name.clone(),
            status: "abandoned".into(),
            elapsed_ms: 0,
            arguments: Some(excerpt(&masked, ARGUMENT_BYTES).into()),
        };
        Self { store: store.clone(), row: Some(row), dispatched_at: None }
    }

    pub fn set(&mut self, status: &'static str) {
        self.row.iter_mut().for_each(|row| row.status = status.into());
    }

    /// The line is written now as well, for when the daemon does not live to see the end.
    pub fn dispatch(&mut self) {
        self.row.iter().for_each(|row| {
            self.store.log_call(CallRow { status: "unknown".into(), ..row.clone() })
        });
        self.dispatched_at = Some(Instant::now());
        self.set("cancelled");
    }

    pub fn refuse(&mut self, denial: Denial) -> Denial {
        self.set(match denial {
            Denial::BadArguments(_) => "invalid",
            Denial::Unanswered { .. } => "unanswered",
            Denial::Failed(CallError::Lost { .. } | CallError::TimedOut { .. }) => "unknown",
            Denial::Failed(_) => "error",
            _ => "denied",
        });
        denial
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        let Some(mut row) = self.row.take() else { return };
        row.elapsed_ms = self
            .dispatched_at
            .map_or(0, |at| at.elapsed().as_millis().try_into().unwrap_or(u32::MAX));
        tracing::debug!(
            server = row.server,
            tool = row.tool,
            status = &*row.status,
            elapsed_ms = row.elapsed_ms,
            "call"
        );
        self.store.log_call(row);
    }
}
