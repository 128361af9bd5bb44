//! The handle through which the rest of the daemon sees and uses one server.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::{DispatchKey, Shared, lifecycle, log::Log};
use crate::config::{Launch, ServerEntry};
use crate::json::Raw;
use crate::mcp::{McpError, Session, Tool, ToolResult};

/// A call waits for a restart that is this near, and otherwise fails at once, so that a crash
/// loop cannot pile up requests.
const RESTART_IS_NEAR: Duration = Duration::from_secs(5);
const LONGEST_WAIT_FOR_START: Duration = Duration::from_secs(30);

pub struct Server {
    pub name: String,
    status: watch::Sender<Status>,
    /// Each value sent starts the server anew as that entry; `None` stops it for good.
    pub(super) orders: watch::Sender<Option<ServerEntry>>,
    pub(super) log: Arc<Log>,
    pub(super) shared: Arc<Shared>,
    listing: Mutex<()>,
}

#[derive(Clone)]
pub struct Status {
    pub entry: ServerEntry,
    pub phase: Phase,
    /// Kept through a restart; unknown until the server has first answered.
    pub tools: Option<Arc<[Tool]>>,
    pub restarts: u32,
    /// Why the last run ended, until a new one is ready.
    pub error: Option<String>,
    /// When the entry was last started on purpose.
    pub ordered_at: Instant,
}

#[derive(Clone)]
pub enum Phase {
    Starting {
        pid: Option<i32>,
    },
    Ready {
        pid: i32,
        session: Arc<Session>,
        launch: Arc<Launch>,
    },
    Backoff {
        until: Instant,
    },
    /// Needs a person.
    Failed,
    Disabled,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("The MCP server `{server}` is not available, so the call did not run: {why}")]
    Unavailable { server: String, why: String },
    #[error(
        "The MCP server `{server}` did not answer within {seconds} s. The call was cancelled, and its outcome is unknown."
    )]
    TimedOut { server: String, seconds: u64 },
    #[error(
        "The MCP server `{server}` stopped during the call, so its outcome is unknown: it {how}"
    )]
    Lost { server: String, how: String },
    #[error("The MCP server `{server}` {what}")]
    Failed { server: String, what: String },
}

impl Status {
    /// The tools that the entry's `tools` setting lets through.
    pub fn taken_tools(&self) -> impl Iterator<Item = &Tool> {
        let is_taken =
            |tool: &&Tool| self.entry.launch.as_ref().is_ok_and(|launch| launch.takes(&tool.name));
        self.tools.iter().flat_map(|tools| tools.iter()).filter(is_taken)
    }

    pub fn is_down(&self) -> bool {
        matches!(self.phase, Phase::Backoff { .. } | Phase::Failed)
    }

    fn will_be_ready_soon(&self) -> bool {
        match self.phase {
            Phase::Starting { .. } => true,
            Phase::Backoff { until } => until < Instant::now() + RESTART_IS_NEAR,
            Phase::Ready { .. } | Phase::Failed | Phase::Disabled => false,
        }
    }

    fn on_order(&mut self, entry: ServerEntry) {
        (self.phase, self.error) = match &entry.launch {
            _ if !entry.enabled => (Phase::Disabled, None),
            Ok(_) => (Phase::Starting { pid: None }, None),
            Err(fault) => (Phase::Failed, Some(fault.clone())),
        };
        if !matches!(self.phase, Phase::Starting { .. }) {
            self.tools = None;
        }
        (self.entry, self.ordered_at) = (entry, Instant::now());
    }
}

impl Server {
    pub(super) fn start(name: &str, entry: ServerEntry, shared: Arc<Shared>) -> Arc<Self> {
        let status = Status {
            entry: entry.clone(),
            phase: Phase::Disabled,
            tools: None,
            restarts: 0,
            error: None,
            ordered_at: Instant::now(),
        };
        let server = Arc::new(Self {
            name: name.into(),
            status: watch::Sender::new(status),
            orders: watch::Sender::new(None),
            log: Arc::default(),
            shared,
            listing: Mutex::default(),
        });
        server.restart_as(entry);
        let span = tracing::info_span!(parent: None, "mcp", server = name);
        server.shared.tasks.spawn(lifecycle::run(server.clone()).instrument(span));
        server
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lines()
    }

    pub fn restart(&self) {
        self.restart_as(self.status().entry);
    }

    /// The status changes here and not in the task, so that no new call reaches the old process.
    pub(super) fn restart_as(&self, entry: ServerEntry) {
        self.orders.send_replace(Some(entry.clone()));
        self.update(|status| status.on_order(entry));
    }

    pub(super) fn stop(&self) {
        self.orders.send_replace(None);
        self.update(|status| status.phase = Phase::Disabled);
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            let before = status.tools.clone();
            change(status);
            if status.tools != before {
                self.shared.tools_changed();
            }
        });
    }

    /// Waits until the server is no longer starting, or until `deadline`.
    pub async fn settled(&self, deadline: Instant) {
        let mut status = self.status.subscribe();
        let started = status.wait_for(|status| !matches!(status.phase, Phase::Starting { .. }));
        let _ = timeout_at(deadline, started).await;
    }

    /// Lists the tools again, and says whether they changed. After a failure the old list stays.
    pub async fn refresh(&self) -> Result<bool, CallError> {
        let _one_at_a_time = self.listing.lock().await;
        let Phase::Ready { session, launch, .. } = self.status().phase else { return Ok(false) };
        let tools = self.within_timeout(&launch, session.list_tools()).await?;
        let tools = Some(tools.map_err(|error| self.blame(&launch, error))?.into());
        let mut changed = false;
        self.update(|status| {
            let is_current = matches!(&status.phase, Phase::Ready { session: now, .. } if Arc::ptr_eq(now, &session));
            changed = is_current && status.tools != tools;
            if changed {
                status.tools = tools;
            }
        });
        Ok(changed)
    }

    /// Sends the call at most once to a process that may act on it.
    pub async fn call(
        &self,
        _: &DispatchKey,
        tool: &str,
        arguments: &Raw,
    ) -> Result<ToolResult, CallError> {
        let deadline = Instant::now() + LONGEST_WAIT_FOR_START;
        let mut spent = None;
        loop {
            let (session, launch) = self.ready(spent.as_ref(), deadline).await?;
            match self.within_timeout(&launch, session.call_tool(tool, arguments)).await? {
                Err(McpError::NotSent) => spent = Some(session),
                outcome => return outcome.map_err(|error| self.blame(&launch, error)),
            }
        }
    }

    async fn ready(
        &self,
        spent: Option<&Arc<Session>>,
        deadline: Instant,
    ) -> Result<(Arc<Session>, Arc<Launch>), CallError> {
        let mut status = self.status.subscribe();
        let decided = status.wait_for(|status| match &status.phase {
            Phase::Ready { session, .. } => spent.is_none_or(|spent| !Arc::ptr_eq(spent, session)),
            _ => !status.will_be_ready_soon(),
        });
        let in_time = timeout_at(deadline, decided).await.is_ok();
        let status = self.status.borrow();
        let why = match (&status.phase, &status.error) {
            (Phase::Ready { session, launch, .. }, _) if in_time => {
                return Ok((session.clone(), launch.clone()));
            }
            (Phase::Disabled, _) => "it is disabled",
            (_, Some(error)) => error,
            (_, None) => "it is still starting",
        };
        Err(CallError::Unavailable { server: self.name.clone(), why: why.into() })
    }

    async fn within_timeout<T>(
        &self,
        launch: &Launch,
        work: impl Future<Output = T>,
    ) -> Result<T, CallError> {
        let timed_out = |_| CallError::TimedOut {
            server: self.name.clone(),
            seconds: launch.timeout.as_secs(),
        };
        timeout(launch.timeout, work).await.map_err(timed_out)
    }

    fn blame(&self, launch: &Launch, error: McpError) -> CallError {
        let server = self.name.clone();
        match error {
            McpError::Lost(how) => CallError::Lost { server, how },
            other => CallError::Failed { server, what: launch.secrets.mask(&other.to_string()) },
        }
    }
}
