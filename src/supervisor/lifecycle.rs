//! The task that owns one server: starts it, tends it, and starts it again.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::instance::Instance;
use super::restart::RestartPolicy;
use super::server::Order;
use super::{Phase, Server, Status, health, status, subscriptions};
use crate::config::{Launch, ServerEntry};
use crate::mcp::{About, McpError, Opening, Peer, Session, Tool, http::Ended};
use crate::sync::lock;
use crate::wording::{count, excerpt, visible};

const SHORTEST_REFRESH_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_REFRESH_PAUSE: Duration = Duration::from_secs(30);

type Orders = watch::Receiver<Order>;

pub async fn run(server: Arc<Server>) {
    let mut orders = server.orders.subscribe();
    while *orders.borrow_and_update() != Order::EndForGood {
        match server.status() {
            Status {
                phase: Phase::Starting { .. },
                entry: ServerEntry { launch: Ok(launch), .. },
                opening,
                ..
            } => {
                Keeper { server: &server, orders: &mut orders, launch, opening }
                    .keep_running()
                    .await;
            }
            Status { error, .. } => {
                error.inspect(|fault| tracing::warn!("cannot start: {}", visible(fault)));
                let _ = orders.changed().await;
            }
        }
    }
}

/// Keeps one entry running until the next order, or until it has been idle for long enough.
struct Keeper<'a> {
    server: &'a Server,
    orders: &'a mut Orders,
    launch: Arc<Launch>,
    opening: Opening,
}

enum Ending {
    Stopped,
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
                Ending::Stopped => return,
                Ending::DiedOfProbe => continue,
                Ending::CannotRun(why) => (why, Duration::ZERO, true),
                Ending::Crashed { why, was_ready_for } => (why, was_ready_for, false),
            };
            let delay = policy.delay_after(was_ready_for);
            let until = Instant::now() + delay;
            if self.server.status().error.as_ref() != Some(&why) {
                tracing::warn!("{}", visible(&why.replace('\n', " | ")));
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
                status.tools = status.tools.take().filter(|_| status.has_run);
            });
            tokio::select! {
                biased;
                _ = self.orders.changed() => return,
                () = sleep_until(until) => {}
            }
        }
    }

    async fn run_once(&mut self) -> Ending {
        match self.launch.protocol_version.as_deref().map(Opening::for_revision) {
            Some(Ok(pinned)) => self.opening = pinned,
            Some(Err(why)) => return Ending::CannotRun(format!("`protocol_version`: {why}")),
            None => {}
        }
        let mut instance = match Instance::start(self.server, &self.launch) {
            Ok(instance) => instance,
            Err(why) => return Ending::CannotRun(self.launch.secrets.mask(&why)),
        };
        let (peer, pid, transport) = (instance.peer(), instance.pid(), instance.transport());
        let (mut orders, mut ready_at) = (self.orders.clone(), None);
        let mut exited = false;
        let end = tokio::select! {
            biased;
            _ = orders.changed() => None,
            ended = instance.ended() => {
                exited = true;
                Some(ended)
            }
            how = self.serve(&peer, pid, transport, &mut ready_at) => {
                how.map(|how| Ended { how, needs_person: false })
            }
        };
        let Some(Ended { how, needs_person }) = end else {
            // Idle, it goes first and frees its ports and locks; busy, it must not hold up the next.
            match peer.has_calls() || peer.busy_since().is_some() {
                true => drop(self.server.shared.tasks.spawn(instance.retire())),
                false => instance.retire().await,
            }
            return Ending::Stopped;
        };
        self.publish(|status| status.phase = Phase::Starting { pid: None });
        let why = instance.abandon(&self.launch.secrets.mask(&how)).await;
        if needs_person {
            return Ending::CannotRun(why);
        }
        if ready_at.is_none() && pid.is_some() && self.launch.protocol_version.is_none() {
            let probed = !matches!(self.opening, Opening::Legacy(_));
            // A server that hangs on one opening may take the other.
            self.opening = if probed || exited { Opening::LEGACY } else { Opening::Probe };
            if probed && exited {
                return Ending::DiedOfProbe;
            }
        }
        Ending::Crashed { why, was_ready_for: ready_at.map_or(Duration::ZERO, |at| at.elapsed()) }
    }

    /// Opens a session and tends it, until the server fails (with how) or has gone idle.
    async fn serve(
        &mut self,
        peer: &Arc<Peer>,
        pid: Option<i32>,
        transport: impl Fn() -> &'static str,
        ready_at: &mut Option<Instant>,
    ) -> Option<String> {
        self.publish(|status| status.phase = Phase::Starting { pid });
        let (session, tools, about) = match self.open(peer).await {
            Ok(opened) => opened,
            Err(how) => return Some(how),
        };

        tracing::info!(
            pid,
            "ready with {} (MCP {})",
            count(tools.len(), "tool"),
            visible(session.revision())
        );
        for tool in tools.iter().filter(|tool| !status::is_usable(tool, &self.launch)) {
            let name = visible(excerpt(&tool.name, 200));
            tracing::warn!("left out the tool `{name}`, whose `x-mcp-header` marks are invalid");
        }
        *ready_at = Some(Instant::now());
        let (tools, about): (Arc<[Tool]>, _) = (tools.into(), Arc::new(about));
        self.server.remember(&self.launch, &session, tools.clone(), about.clone());
        self.publish(|status| {
            status.phase = Phase::Ready {
                pid,
                transport: transport(),
                session: session.clone(),
                launch: self.launch.clone(),
            };
            (status.tools, status.about, status.error) = (Some(tools), about, None);
            (status.has_run, status.opening) = (true, self.opening);
        });
        tokio::select! {
            () = health::until_silent(&session, self.launch.timeout) => Some("stopped answering".into()),
            () = until_idle(self.server, &self.launch, peer) => {
                self.publish(|status| status.phase = Phase::Idle);
                None
            }
            never = subscriptions::maintain(self.server, &session) => match never {},
            never = follow_list_changes(self.server, peer) => match never {},
        }
    }

    async fn open(&mut self, peer: &Arc<Peer>) -> Result<(Arc<Session>, Vec<Tool>, About), String> {
        let launch = self.launch.clone();
        let opening = match &launch.remote {
            Some(remote) if remote.is_old_sse => Opening::LEGACY,
            Some(_) if !matches!(self.opening, Opening::Legacy(_)) => Opening::ProbeOverHttp,
            _ => self.opening,
        };
        let session =
            step("start", launch.start_timeout, "start_timeout_secs", Session::open(peer, opening));
        let session = session.await?;
        self.opening = Opening::after(session.revision());
        let (tools, about) =
            step("list its tools", launch.timeout, "timeout_secs", session.list(&launch.secrets))
                .await?;
        Ok((Arc::new(session), tools, about))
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

async fn until_idle(server: &Server, launch: &Launch, peer: &Peer) {
    let Some(idle) = launch.idle else { return std::future::pending().await };
    // A lazy server that nobody has wanted was started only for its list.
    let unwanted_until = Instant::now() + if launch.lazy { Duration::ZERO } else { idle };
    loop {
        let last_wanted = *lock(&server.last_wanted);
        let due = last_wanted.map_or(unwanted_until, |wanted| unwanted_until.max(wanted + idle));
        match peer.has_calls() || !server.subscribed.borrow().is_empty() {
            true => sleep(idle).await,
            false if due <= Instant::now() => return,
            false => sleep_until(due).await,
        }
    }
}

/// Some servers announce a change after every listing, so empty announcements slow us down.
async fn follow_list_changes(server: &Server, peer: &Peer) -> Infallible {
    let mut pause = SHORTEST_REFRESH_PAUSE;
    loop {
        let waiting_since = Instant::now();
        peer.lists_changed().await;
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
