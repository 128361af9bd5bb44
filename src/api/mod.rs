//! The HTTP routes.
//!
//! Invariant: only this module knows axum. A handler reads its request, calls down, and answers.

mod admin;
mod auth;
pub(crate) mod chat;
mod error;
mod extract;
mod listener;
mod mcp;
mod models;
mod openapi;
mod origin;
mod passthrough;
mod plan;
pub(crate) mod responses;
mod run;
mod ui;

use std::{net::SocketAddr, sync::Arc};

use axum::http::{HeaderMap, Uri, header::ORIGIN};
use axum::middleware::from_fn_with_state;
use axum::{Json, Router};
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;

pub use listener::{ACTIVITY, Listener, connect_in_process};

use crate::daemon::Daemon;
use error::{ApiError, Code};
use openapi::routes;

type State = axum::extract::State<Arc<Daemon>>;
type Routes = OpenApiRouter<Arc<Daemon>>;

/// What answers a listener's requests.
#[derive(Clone)]
struct App {
    router: Router,
    /// The same, behind the check of origins. Only browsers pay for that.
    for_pages: Router,
}

impl App {
    /// `addresses` are those that we listen on, whose own pages may call us.
    fn new(daemon: &Arc<Daemon>, addresses: &[SocketAddr]) -> Self {
        let (router, _) = open_routes()
            .merge(auth::guard(app_routes(), daemon, auth::identify))
            .merge(auth::guard(admin::routes(), daemon, auth::identify_owner))
            .merge(ui::sign_in::routes(addresses))
            .split_for_parts();
        let router = router.fallback(no_such_route).method_not_allowed_fallback(wrong_method);
        let router = router.with_state(daemon.clone());
        // Outermost: a preflight carries no key, and a foreign page is refused before any is looked at.
        let check = from_fn_with_state(origin::Origins::new(daemon, addresses), origin::check);
        Self { for_pages: Router::new().fallback_service(router.clone()).layer(check), router }
    }

    fn only(router: Router) -> Self {
        Self { for_pages: router.clone(), router }
    }

    fn router_for(&self, headers: &HeaderMap) -> Router {
        if headers.contains_key(ORIGIN) { &self.for_pages } else { &self.router }.clone()
    }
}

fn open_routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(openapi::serve)).merge(ui::routes())
}

/// Those that an app key reaches.
fn app_routes() -> Routes {
    Routes::new()
        .routes(routes!(chat::create))
        .merge(responses::routes())
        .merge(models::routes())
        .merge(mcp::routes())
        .routes(routes!(passthrough::embeddings))
        .routes(routes!(passthrough::completions))
}

/// Check that the daemon is alive
#[utoipa::path(get, path = "/healthz", tag = "daemon", security(()), responses((status = OK, description = "It is.", body = Object)))]
async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

async fn no_such_route(uri: Uri) -> ApiError {
    let path = crate::wording::excerpt(uri.path(), 200);
    let hint = match path {
        "/chat/completions" | "/responses" | "/completions" | "/embeddings" | "/models" => {
            "End your client's base URL with /v1."
        }
        _ if path.starts_with("/v1/v1/") => {
            "Your client adds /v1 itself: leave it out of the base URL."
        }
        _ => "/openapi.json describes the routes; chats go to /v1/chat/completions.",
    };
    ApiError::new(Code::RouteNotFound, format!("There is no route {path}. {hint}"))
}

async fn wrong_method(method: axum::http::Method) -> ApiError {
    ApiError::new(
        Code::MethodNotAllowed,
        format!("This route does not take {method}; the Allow header says what it takes."),
    )
}
