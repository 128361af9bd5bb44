//! The routes with which the owner sees and steers the daemon.
//!
//! Invariant: no route takes a command line or a URL, and none gives out a secret.

mod approvals;
mod reload;
pub mod servers;
mod tools;

use utoipa_axum::routes;

use super::Routes;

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
}
