//! The handle through which the rest of the daemon sees and uses one server.

use std::pin::pin;
use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::{DispatchKey, Phase, Restart, Shared, Starting, Status, lifecycle, log::Log};
use crate::config::{Launch, ServerEntry};
use crate::json::{Object, Raw};
use crate::mcp::{About, Asker, McpError, Opening, RpcError, Session, Tool, ToolResult, Work};
use crate::sync::lock;
use crate::wording::{excerpt, visible};

const LONGEST_WAIT_FOR_START: Duration = Duration::from_secs(30);

pub struct Server {
    pub name: String,
    status: watch::Sender<Status>,
    pub(super) orders: watch::Sender<Order>,
    /// When a call last ended or was about to come.
    pub(super) last_wanted: std::sync::Mutex<Option<Instant>>,
    pub(super) subscribed: super::subscriptions::Wanted,
    pub(super) log: Arc<Log>,
    pub(super) shared: Arc<Shared>,
    listing: Mutex<()>,
}

/// Each one ends the current run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Another run follows if the status says `Starting`.
    FollowStatus,
    EndForGood,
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
    #[error("The MCP server `{server}` answered with error {}: {}", error.code, error.message)]
    Refused { server: String, error: RpcError },
}

impl Server {
    pub(super) fn start(name: &str, entry: ServerEntry, shared: Arc<Shared>) -> Arc<Self> {
        let server = Arc::new(Self {
            name: name.into(),
            status: watch::Sender::new(Status::new(entry.clone())),
            orders: watch::Sender::new(Order::FollowStatus),
            last_wanted: std::sync::Mutex::default(),
            subscribed: watch::Sender::default(),
            log: Arc::default(),
            shared,
            listing: Mutex::default(),
        });
        server.become_entry(entry);
        let span = tracing::info_span!(parent: None, "mcp", server = name);
        server.shared.tasks.spawn(lifecycle::run(server.clone()).instrument(span));
        server
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Signals each change of its status.
    pub fn watch(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lines()
    }

    /// Starts it anew. A lazy server that nobody has wanted lists its tools and goes back to rest.
    pub fn restart(&self) {
        self.order(|_| true);
    }

    /// Starts the server if it is idle, because a call is coming.
    pub fn wake(&self) {
        *lock(&self.last_wanted) = Some(Instant::now());
        if matches!(self.status.borrow().phase, Phase::Idle) {
            self.restart();
        }
    }

    /// Says whether that took a restart.
    pub(super) fn reconcile(&self, entry: &ServerEntry, restart: Restart) -> bool {
        let status = self.status();
        if !status.entry.runs_like(entry) {
            self.become_entry(entry.clone());
            return true;
        }
        self.update(|status| status.entry = entry.clone());
        let is_due = entry.enabled
            && (restart == Restart::All || restart == Restart::ChangedOrDown && status.is_down());
        if is_due {
            self.restart();
        }
        is_due
    }

    pub(super) fn stop(&self) {
        self.orders.send_replace(Order::EndForGood);
        self.update(|status| status.phase = Phase::Disabled);
    }

    fn become_entry(&self, entry: ServerEntry) {
        let launch = entry.launch.clone().ok();
        let cached = launch.as_ref().and_then(|launch| self.shared.cache.load(launch));
        let can_rest = cached.is_some() && launch.is_some_and(|launch| launch.lazy);
        *lock(&self.last_wanted) = None;
        self.order(|status| {
            (status.entry, status.has_run) = (entry, false);
            status.opening = cached.as_ref().map_or(Opening::Probe, |cached| cached.opening);
            status.about =
                cached.as_ref().map_or(status.about.clone(), |cached| cached.about.clone().into());
            status.tools = cached.map(|cached| cached.tools.into()).or(status.tools.take());
            !can_rest && self.shared.starting == Starting::AsConfigured
        });
    }

    /// Ends the current run. `prepare` says whether another is to follow. The status changes here
    /// and not in the task, so that no new call reaches the old process.
    fn order(&self, prepare: impl FnOnce(&mut Status) -> bool) {
        if *self.orders.borrow() == Order::EndForGood {
            return;
        }
        self.orders.send_replace(Order::FollowStatus);
        self.update(|status| {
            let is_to_run = prepare(status);
            (status.phase, status.error) = match &status.entry.launch {
                _ if !status.entry.enabled => (Phase::Disabled, None),
                Err(fault) => (Phase::Failed, Some(fault.clone())),
                Ok(_) if is_to_run => (Phase::Starting { pid: None }, None),
                Ok(_) => (Phase::Idle, None),
            };
            if matches!(status.phase, Phase::Disabled | Phase::Failed) {
                status.tools = None;
            }
            status.ordered_at = Instant::now();
        });
    }

    pub(super) fn remember(
        &self,
        launch: &Arc<Launch>,
        session: &Session,
        tools: Arc<[Tool]>,
        about: Arc<About>,
    ) {
        let (shared, launch, revision) =
            (self.shared.clone(), launch.clone(), session.revision().to_owned());
        self.shared.tasks.spawn_blocking(move || {
            if let Err(error) = shared.cache.store(&launch, &revision, &tools, &about) {
                tracing::warn!("could not cache a server's tools: {error}");
            }
        });
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            let before = (status.tools.clone(), status.about.clone());
            let had_run = status.has_run;
            change(status);
            if let (Some(old), Some(new), true) = (&before.0, &status.tools, had_run) {
                log_redefinitions(&self.name, old, new);
            }
            if status.tools != before.0 || status.about != before.1 {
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
        let (tools, about) = self
            .within_timeout(&launch, session.list(&launch.secrets))
            .await?
            .map_err(|error| self.blame(&launch, error))?;
        let (tools, about): (Arc<[Tool]>, _) = (tools.into(), Arc::new(about));
        let status = self.status();
        let is_current = matches!(&status.phase, Phase::Ready { session: now, .. } if Arc::ptr_eq(now, &session));
        let changed =
            is_current && (status.tools.as_ref() != Some(&tools) || status.about != about);
        if changed {
            self.remember(&launch, &session, tools.clone(), about.clone());
            self.update(|status| (status.tools, status.about) = (Some(tools), about));
        }
        Ok(changed)
    }

    /// Waits until it can take a call, by when its tools are those that it really has.
    pub async fn available(&self) -> Result<(), CallError> {
        self.ready(None, Instant::now() + LONGEST_WAIT_FOR_START).await.map(drop)
    }

    /// Sends the call at most once to a process that may act on it.
    pub async fn call(
        &self,
        _: &DispatchKey,
        work: &Work,
        asker: &dyn Asker,
    ) -> Result<ToolResult, CallError> {
        let deadline = Instant::now() + LONGEST_WAIT_FOR_START;
        let mut spent = None;
        loop {
            let (session, launch) = self.ready(spent.as_ref(), deadline).await?;
            // Pinned here, because a function that took it would hold a second copy.
            match self.within_timeout(&launch, pin!(session.work(work, asker))).await? {
                Err(McpError::NotSent) => spent = Some(session.clone()),
                outcome => {
                    *lock(&self.last_wanted) = Some(Instant::now());
                    return outcome.map_err(|error| self.blame(&launch, error));
                }
            }
        }
    }

    /// Suggestions for an argument, which have no effects and so need no permit.
    pub async fn complete(&self, params: Object) -> Result<Raw, CallError> {
        let (session, launch) = self.ready(None, Instant::now() + LONGEST_WAIT_FOR_START).await?;
        self.within_timeout(&launch, session.request("completion/complete", params))
            .await?
            .map_err(|error| self.blame(&launch, error))
    }

    async fn ready(
        &self,
        spent: Option<&Arc<Session>>,
        deadline: Instant,
    ) -> Result<(Arc<Session>, Arc<Launch>), CallError> {
        self.wake();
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
            McpError::Lost(how) => CallError::Lost { server, how: launch.secrets.mask(&how) },
            McpError::Refused(RpcError { code, message, data }) => {
                let data = data
                    .and_then(|data| Raw::checked(&launch.secrets.mask(data.as_str()).into()).ok());
                CallError::Refused {
                    server,
                    error: RpcError { code, message: launch.secrets.mask(&message), data },
                }
            }
            other => CallError::Failed { server, what: launch.secrets.mask(&other.to_string()) },
        }
    }
}

/// A tool that comes to say something else under a name that people know leaves a trace.
fn log_redefinitions(server: &str, old: &Arc<[Tool]>, new: &Arc<[Tool]>) {
    if Arc::ptr_eq(old, new) {
        return;
    }
    let old: HashMap<_, _> = old.iter().map(|tool| (&tool.name, tool)).collect();
    let changed = new.iter().filter(|tool| old.get(&tool.name).is_some_and(|old| old != tool));
    let names = changed.map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ");
    if !names.is_empty() {
        tracing::info!(server, "has changed the definition of: {}", visible(excerpt(&names, 1000)));
    }
}
