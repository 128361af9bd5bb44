//! How the dashboard gets in without ever holding on to the owner key.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::auth::{bearer, identify_owner};
use crate::api::openapi::routes;
use crate::api::{ApiError, Code, Routes, State};
use crate::daemon::{Daemon, SESSION_LIFE, TICKET_LIFE};

/// These check their callers themselves, because a ticket is good for one of them alone.
pub fn routes(addresses: &[SocketAddr]) -> Routes {
    Routes::new()
        .routes(routes!(create_ticket))
        .routes(routes!(open_session, close_session))
        .layer(Extension(Address::among(addresses)))
}

/// Where a browser on this machine finds us.
#[derive(Clone, Copy)]
struct Address(Option<SocketAddr>);

impl Address {
    fn among(addresses: &[SocketAddr]) -> Self {
        let reachable = addresses.iter().map(|&address| match address {
            _ if !address.ip().is_unspecified() => address,
            SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        });
        Self(reachable.min_by_key(|address| !address.ip().is_loopback()))
    }
}

#[derive(Serialize, ToSchema)]
struct Ticket {
    /// The dashboard, with the ticket in the fragment.
    url: String,
    expires_in_secs: u64,
}

#[derive(Serialize, ToSchema)]
struct Session {
    /// Stands in for the owner key, except for making tickets and sessions.
    token: String,
    /// It ends sooner if the daemon stops or the owner key changes.
    expires_in_secs: u64,
}

/// Make a link that opens the dashboard signed in
///
/// It works once. A second use ends the session that the first one opened.
#[utoipa::path(post, path = "/admin/tickets", tag = "access", responses((status = OK, description = "The link.", body = Ticket)))]
async fn create_ticket(
    daemon: State,
    Extension(Address(address)): Extension<Address>,
    request: Request,
) -> Result<Json<Ticket>, ApiError> {
    require_owner_in_person(&daemon, &request)?;
    let address = address.ok_or_else(|| {
        ApiError::new(Code::InvalidConfig, "The daemon listens on no address. Set `listen`.")
    })?;
    let ticket = daemon.sessions.issue_ticket(daemon.snapshot().config.owner_key.expose());
    let url = format!("http://{address}/ui#ticket={ticket}");
    Ok(Json(Ticket { url, expires_in_secs: TICKET_LIFE.as_secs() }))
}

/// Open a session for the dashboard
///
/// The bearer is the owner key, or a ticket.
#[utoipa::path(post, path = "/admin/session", tag = "access", responses((status = OK, description = "The session.", body = Session)))]
async fn open_session(daemon: State, request: Request) -> Result<Json<Session>, ApiError> {
    let snapshot = daemon.snapshot();
    let owner_key = snapshot.config.owner_key.expose();
    let token = match bearer(&request).and_then(|it| daemon.sessions.redeem(owner_key, it)) {
        Some(token) => token,
        None => {
            require_owner_in_person(&daemon, &request)?;
            daemon.sessions.open(owner_key)
        }
    };
    Ok(Json(Session { token, expires_in_secs: SESSION_LIFE.as_secs() }))
}

/// End the session whose token is the bearer
#[utoipa::path(delete, path = "/admin/session", tag = "access", responses((status = NO_CONTENT, description = "It has ended.")))]
async fn close_session(daemon: State, request: Request) -> Result<StatusCode, ApiError> {
    identify_owner(&daemon, &request)?;
    if let Some(token) = bearer(&request) {
        daemon.sessions.close(daemon.snapshot().config.owner_key.expose(), token);
    }
    Ok(StatusCode::NO_CONTENT)
}

/// A session that could beget another would never have to end.
fn require_owner_in_person(daemon: &Daemon, request: &Request) -> Result<(), ApiError> {
    identify_owner(daemon, request)?;
    let snapshot = daemon.snapshot();
    let is_session = |token| daemon.sessions.is_open(snapshot.config.owner_key.expose(), token);
    if bearer(request).is_some_and(is_session) {
        let message = "A session cannot open another. Use the key that `toolmux key` prints.";
        return Err(ApiError::new(Code::CallerNotAllowed, message));
    }
    Ok(())
}
