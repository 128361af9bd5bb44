//! `/metrics`: adds the daemon's present state to what has been counted.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::servers::ServerState;
use crate::api::State;
use crate::metrics::{Page, labels};
use crate::supervisor::Servers;
use crate::sync::unblock;

/// Read the metrics
#[utoipa::path(get, path = "/metrics", tag = "daemon",
    responses((status = OK, description = "In Prometheus's text format.", body = String, content_type = "text/plain")))]
pub async fn get_metrics(daemon: State) -> Response {
    let mut page = Page::default();
    write_servers(&daemon.toolbox.supervisor.servers(), &mut page);
    for (name, help, value) in [
        ("toolmux_requests_running", "Requests that are in the loop", daemon.telemetry.running()),
        (
            "toolmux_approvals_waiting",
            "Calls that wait for a person",
            daemon.toolbox.approvals.waiting().len(),
        ),
        (
            "toolmux_store_troubles",
            "Failing writes, and a damaged file that was set aside",
            daemon.store.troubles().len(),
        ),
        (
            "toolmux_config_errors",
            "Files that are not in force as they stand",
            daemon.config_errors().len(),
        ),
    ] {
        page.gauge(name, help, value);
    }
    ([(CONTENT_TYPE, Page::CONTENT_TYPE)], unblock(|| page.finish()).await).into_response()
}

fn write_servers(servers: &Servers, page: &mut Page) {
    let servers: Vec<_> = servers.iter().map(|(name, server)| (name, server.status())).collect();
    let states = servers.iter().flat_map(|(name, status)| {
        ServerState::NAMED.map(|(state, state_name)| {
            let is_current = state == ServerState::of(&status.phase);
            (labels([("server", name), ("state", state_name)]), usize::from(is_current))
        })
    });
    page.gauges("toolmux_server_state", "1 for the state that a server is in", states);
    let by_server = || servers.iter().map(|(name, status)| (labels([("server", name)]), status));
    page.counters(
        "toolmux_server_restarts",
        "Times that a server ended by itself and was started again",
        by_server().map(|(labels, status)| (labels, status.restarts.into())),
    );
    page.gauges(
        "toolmux_server_tools",
        "Tools that a server offers",
        by_server().map(|(labels, status)| (labels, status.taken_tools().count())),
    );
}
