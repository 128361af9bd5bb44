//! The task that owns one server: starts it, tends it, and starts it again.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::process::Process;
use super::restart::RestartPolicy;
use super::{Phase, Server, Status, health};
use crate::config::{Launch, ServerEntry};
use crate::mcp::{McpError, Opening, Peer, Session, Tool};
use crate::wording::{count, visible};

const SHORTEST_REFRESH_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_REFRESH_PAUSE: Duration = Duration::from_secs(30);

type Orders = watch::Receiver<Option<ServerEntry>>;

pub async fn run(server: Arc<Server>) {
    let mut orders = server.orders.subscribe();
    let mut last: Option<(Arc<Launch>, Opening)> = None;
    loop {
        let Some(entry) = orders.borrow_and_update().clone() else { return };
        let known = last.take().filter(|(launch, _)| entry.launch.as_ref() == Ok(launch));
        let plan = entry.launch.and_then(|launch| {
            let pinned = launch.protocol_version.as_deref().map(Opening::for_revision).transpose();
            let pinned = pinned.map_err(|why| format!("`protocol_version`: {why}"))?;
            Ok((launch, pinned.or(known.as_ref().map(|known| known.1)).unwrap_or(Opening::Probe)))
        });
        match plan {
            _ if !entry.enabled => drop(orders.changed().await),
            Ok((launch, opening)) => {
                let owns_tools = known.is_some();
                let mut keeper =
                    Keeper { server: &server, orders: &mut orders, launch, opening, owns_tools };
                keeper.keep_running().await;
                last = Some((keeper.launch, keeper.opening));
            }
            Err(fault) => {
                tracing::error!("cannot start: {}", visible(&fault));
                server.update(|status| (status.phase, status.error) = (Phase::Failed, Some(fault)));
                let _ = orders.changed().await;
            }
        }
    }
}

/// Keeps one entry running until the next order.
struct Keeper<'a> {
    server: &'a Server,
    orders: &'a mut Orders,
    launch: Arc<Launch>,
    opening: Opening,
    /// Whether the listed tools came from this entry, and not from the one that it replaced.
    owns_tools: bool,
}

enum Ending {
    Ordered,
    /// Older servers exit on `server/discover`, which is no fault of theirs.
    DiedOfProbe,
    CannotRun(String),
    Crashed {
        why: String,
        was_ready_for: Duration,
    },
}

impl Keeper<'_> {
    async fn keep_running(&mut self) {
        let mut policy = RestartPolicy::default();
        loop {
            let (why, was_ready_for, needs_person) = match self.run_once().await {
                Ending::Ordered => return,
                Ending::DiedOfProbe => continue,
                Ending::CannotRun(why) => (why, Duration::ZERO, true),
                Ending::Crashed { why, was_ready_for } => (why, was_ready_for, false),
            };
            let delay = policy.delay_after(was_ready_for);
            let until = Instant::now() + delay;
            if self.server.status().error.as_ref() != Some(&why) {
                tracing::warn!("{}", visible(&why));
            }
            self.publish(|status| {
                // Tried again either way: a program is also missing while it is being upgraded.
                status.phase = match delay {
                    _ if needs_person => Phase::Failed,
                    Duration::ZERO => Phase::Starting { pid: None },
                    _ => Phase::Backoff { until },
                };
                status.error = Some(why);
                status.restarts += u32::from(!needs_person);
                status.tools = status.tools.take().filter(|_| self.owns_tools);
            });
            tokio::select! {
                biased;
                _ = self.orders.changed() => return,
                () = sleep_until(until) => {}
            }
        }
    }

    async fn run_once(&mut self) -> Ending {
        let mut process = match Process::spawn(&self.launch, &self.server.log, &self.server.shared)
        {
            Ok(process) => process,
            Err(error) => return Ending::CannotRun(self.launch.secrets.mask(&error.to_string())),
        };
        let (peer, pid) = (process.peer.clone(), process.pid.as_raw_pid());
        let (mut orders, mut ready_at) = (self.orders.clone(), None);
        let end = tokio::select! {
            biased;
            _ = orders.changed() => None,
            how = process.ended() => Some((how, true)),
            how = self.serve(&peer, pid, &mut ready_at) => Some((how, false)),
        };
        let Some((how, exited)) = end else {
            // Idle, it goes first and frees its ports and locks; busy, it must not hold up the next.
            match peer.has_calls() {
                true => drop(self.server.shared.tasks.spawn(process.retire())),
                false => process.retire().await,
            }
            return Ending::Ordered;
        };
        self.publish(|status| status.phase = Phase::Starting { pid: None });
        let why = process.abandon(&how).await;
        if ready_at.is_none() && self.launch.protocol_version.is_none() {
            let probed = !matches!(self.opening, Opening::Legacy(_));
            // A server that hangs on one opening may take the other.
            self.opening = if probed || exited { Opening::LEGACY } else { Opening::Probe };
            if probed && exited {
                return Ending::DiedOfProbe;
            }
        }
        Ending::Crashed { why, was_ready_for: ready_at.map_or(Duration::ZERO, |at| at.elapsed()) }
    }

    /// Opens a session and tends it. Resolves, with how, only when the server is of no more use.
    async fn serve(
        &mut self,
        peer: &Arc<Peer>,
        pid: i32,
        ready_at: &mut Option<Instant>,
    ) -> String {
        self.publish(|status| status.phase = Phase::Starting { pid: Some(pid) });
        let (session, tools) = match self.open(peer).await {
            Ok(opened) => opened,
            Err(how) => return how,
        };
        let _subscription = session.subscribe();
        tracing::info!(
            pid,
            "ready with {} (MCP {})",
            count(tools.len(), "tool"),
            visible(session.revision())
        );
        (*ready_at, self.owns_tools) = (Some(Instant::now()), true);
        self.publish(|status| {
            status.phase =
                Phase::Ready { pid, session: session.clone(), launch: self.launch.clone() };
            (status.tools, status.error) = (Some(tools.into()), None);
        });
        tokio::select! {
            () = health::until_silent(&session, self.launch.timeout) => "stopped answering".into(),
            never = follow_tool_changes(self.server, peer) => match never {},
        }
    }

    async fn open(&mut self, peer: &Arc<Peer>) -> Result<(Arc<Session>, Vec<Tool>), String> {
        let launch = self.launch.clone();
        let session = step(
            "start",
            launch.start_timeout,
            "start_timeout_secs",
            Session::open(peer, self.opening),
        );
        let session = session.await?;
        if launch.protocol_version.is_none() {
            self.opening = session.opening();
        }
        let tools =
            step("list its tools", launch.timeout, "timeout_secs", session.list_tools()).await?;
        Ok((Arc::new(session), tools))
    }

    /// A new order has set the status already, and what became of the old run no longer counts.
    fn publish(&self, change: impl FnOnce(&mut Status)) {
        if !self.orders.has_changed().unwrap_or(true) {
            self.server.update(change);
        }
    }
}

async fn step<T>(
    what: &str,
    limit: Duration,
    setting: &str,
    work: impl Future<Output = Result<T, McpError>>,
) -> Result<T, String> {
    match timeout(limit, work).await {
        Ok(outcome) => outcome.map_err(|error| format!("did not {what}: it {error}")),
        Err(_) => Err(format!("did not {what} within {} s (`{setting}`)", limit.as_secs())),
    }
}

/// Some servers announce a change after every listing, so empty announcements slow us down.
async fn follow_tool_changes(server: &Server, peer: &Peer) -> Infallible {
    let mut pause = SHORTEST_REFRESH_PAUSE;
    loop {
        let waiting_since = Instant::now();
        peer.tools_changed().await;
        let was_quiet = waiting_since.elapsed() > SHORTEST_REFRESH_PAUSE;
        let changed = server.refresh().await.unwrap_or_else(|error| {
            tracing::warn!("kept the old tool list: {}", visible(&error.to_string()));
            false
        });
        pause = match changed || was_quiet {
            true => SHORTEST_REFRESH_PAUSE,
            false => (pause * 2).min(LONGEST_REFRESH_PAUSE),
        };
        sleep(pause).await;
    }
}
