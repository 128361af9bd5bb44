//! What is known about a server at one moment.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::config::{Launch, ServerEntry};
use crate::mcp::http::headers;
use crate::mcp::{About, Opening, Session, Tool};

/// A call waits for a restart that is this near, and otherwise fails at once, so that a crash
/// loop cannot pile up requests.
const RESTART_IS_NEAR: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Status {
    pub entry: ServerEntry,
    pub phase: Phase,
    /// Kept through a restart. Unknown until the server has answered, now or on an earlier day.
    pub tools: Option<Arc<[Tool]>>,
    pub about: Arc<About>,
    pub restarts: u32,
    /// Why the last run ended, until a new one is ready.
    pub error: Option<String>,
    /// When the entry was last started on purpose.
    pub ordered_at: Instant,
    /// Whether `tools` came from a run of this very entry, and not from the cache or from the
    /// entry that it replaced.
    pub(super) has_run: bool,
    pub(super) opening: Opening,
}

#[derive(Clone)]
pub enum Phase {
    Starting {
        pid: Option<i32>,
    },
    Ready {
        pid: Option<i32>,
        transport: &'static str,
        session: Arc<Session>,
        launch: Arc<Launch>,
    },
    Backoff {
        until: Instant,
    },
    /// Not running, until it is needed.
    Idle,
    /// Needs a person.
    Failed,
    Disabled,
}

impl Status {
    pub(super) fn new(entry: ServerEntry) -> Self {
        let (phase, opening, ordered_at) = (Phase::Disabled, Opening::Probe, Instant::now());
        Self {
            entry,
            phase,
            tools: None,
            about: Arc::default(),
            restarts: 0,
            error: None,
            ordered_at,
            has_run: false,
            opening,
        }
    }

    /// The tools that the entry's `tools` and `exclude_tools` let through.
    pub fn taken_tools(&self) -> impl Iterator<Item = &Tool> {
        let is_taken = |tool: &&Tool| {
            self.entry
                .launch
                .as_ref()
                .is_ok_and(|launch| launch.takes(&tool.name) && is_usable(tool, launch))
        };
        self.tools.iter().flat_map(|tools| tools.iter()).filter(is_taken)
    }

    pub fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Backoff { .. } | Phase::Failed)
    }

    pub fn pid(&self) -> Option<i32> {
        match self.phase {
            Phase::Starting { pid } | Phase::Ready { pid, .. } => pid,
            _ => None,
        }
    }

    pub(super) fn will_be_ready_soon(&self) -> bool {
        match self.phase {
            Phase::Starting { .. } => true,
            Phase::Backoff { until } => until < Instant::now() + RESTART_IS_NEAR,
            Phase::Ready { .. } | Phase::Idle | Phase::Failed | Phase::Disabled => false,
        }
    }
}

/// Over HTTP, the specification has a tool left out if it asks for headers that cannot be made.
pub(super) fn is_usable(tool: &Tool, launch: &Launch) -> bool {
    launch.remote.is_none() || headers::params(&tool.input_schema, &Default::default()).is_some()
}
