//! `/admin/events`: says what has changed, so that a client knows what to read again.
//!
//! Invariant: nothing is queued. An event is made when the reader has room for it, and stands for
//! all changes of its kind since the last one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_stream::stream;
use axum::body::Body;
use axum::response::Response;
use futures_util::stream::{BoxStream, FuturesUnordered, StreamExt, select_all};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::servers::ServerState;
use crate::api::State;
use crate::api::openapi::ServerSentEvent;
use crate::api::run::stream::event_stream;
use crate::daemon::Daemon;

/// The least time between two events about what a person waits for.
const BRIEF: Duration = Duration::from_millis(100);
/// The same for what every request changes.
const CALM: Duration = Duration::from_secs(1);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

type Events = BoxStream<'static, String>;

/// Follow changes
///
/// The events are `servers`, `tools`, `approvals`, `grants`, `runs` and `calls`. Each comes once at
/// the start, and then when what it names has changed: the last two at most once a second. Holding
/// the stream open counts as watching for approvals.
#[utoipa::path(get, path = "/admin/events", tag = "daemon",
    responses((status = OK, description = "Server-sent events, until the daemon stops.", body = ServerSentEvent, content_type = "text/event-stream")))]
pub async fn follow_events(axum::extract::State(daemon): State) -> Response {
    let (toolbox, store, shared) = (&daemon.toolbox, &daemon.store, || daemon.clone());
    let approvals = |daemon: &Daemon| json!({"waiting": daemon.toolbox.approvals.waiting().len()});
    let runs = |daemon: &Daemon| json!({"running": daemon.telemetry.running()});
    let bare = |_: &Daemon| json!({});
    let events = select_all([
        servers(shared()),
        paced(shared(), "tools", toolbox.supervisor.watch().0, BRIEF, bare),
        paced(shared(), "approvals", toolbox.approvals.watch(), BRIEF, approvals),
        paced(shared(), "grants", store.watch_access(), BRIEF, bare),
        paced(shared(), "runs", daemon.telemetry.watch_runs(), CALM, runs),
        paced(shared(), "calls", store.watch_calls(), CALM, bare),
        keep_alives(),
    ]);
    let events = events.take_until(async move { daemon.hub.closed().await });
    event_stream(Body::from_stream(events.map(Ok::<_, Infallible>)))
}

fn paced<T: Send + Sync + 'static>(
    daemon: Arc<Daemon>,
    name: &'static str,
    mut changes: watch::Receiver<T>,
    pause: Duration,
    data: fn(&Daemon) -> Value,
) -> Events {
    changes.mark_changed();
    Box::pin(stream! {
        while changes.changed().await.is_ok() {
            yield event(name, &data(&daemon));
            sleep(pause).await;
        }
    })
}

fn servers(daemon: Arc<Daemon>) -> Events {
    Box::pin(stream! {
        loop {
            let supervisor = &daemon.toolbox.supervisor;
            let ((mut generation, _), servers) = (supervisor.watch(), supervisor.servers());
            let mut statuses: Vec<_> = servers.values().map(|server| server.watch()).collect();
            let states = servers.keys().zip(&statuses).map(|(name, status)| {
                let status = status.borrow();
                json!({"name": name, "state": ServerState::of(&status.phase), "restarts": status.restarts})
            });
            let states: Value = states.collect();
            yield event("servers", &json!({"servers": states}));
            sleep(BRIEF).await;
            let mut changes: FuturesUnordered<_> = statuses.iter_mut().map(watch::Receiver::changed).collect();
            tokio::select! {
                _ = generation.changed() => {}
                Some(_) = changes.next() => {}
            }
        }
    })
}

fn keep_alives() -> Events {
    Box::pin(stream! {
        loop {
            sleep(KEEP_ALIVE).await;
            yield ": keep-alive\n\n".into();
        }
    })
}

fn event(name: &str, data: &Value) -> String {
    format!("event: {name}\ndata: {data}\n\n")
}
