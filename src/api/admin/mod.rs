//! The routes with which the owner sees and steers the daemon.
//!
//! Invariant: no route takes a command line or a URL, and none gives out a stored secret.

mod access;
mod approvals;
mod events;
mod history;
mod metrics;
mod page;
mod reload;
mod runs;
pub mod servers;
mod tools;

use super::{Routes, openapi::routes};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(servers::list_servers))
        .routes(routes!(servers::get_server))
        .routes(routes!(servers::get_server_logs))
        .routes(routes!(servers::restart_server))
        .routes(routes!(servers::enable_server))
        .routes(routes!(servers::disable_server))
        .routes(routes!(tools::list_tools))
        .routes(routes!(tools::call_tool))
        .routes(routes!(reload::get_status))
        .routes(routes!(reload::refresh))
        .routes(routes!(reload::reload))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::answer_approval))
        .routes(routes!(access::list_keys, access::add_key))
        .routes(routes!(access::revoke_key))
        .routes(routes!(access::list_grants))
        .routes(routes!(access::revoke_grant))
        .routes(routes!(history::list_calls))
        .routes(routes!(history::clear_history))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::get_run))
        .routes(routes!(runs::get_stats))
        .routes(routes!(events::follow_events))
        .routes(routes!(metrics::get_metrics))
}
