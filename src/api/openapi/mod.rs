//! Registers each route by its `#[utoipa::path]`, and serves the description of them all.
//!
//! Invariant: the file that is served is the one that a test generates from the same
//! registrations. Only that test builds it, because the code to do so is over a megabyte.

#[cfg(test)]
mod generate;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa::ToSchema;

const DESCRIPTION: &str = include_str!("../../../openapi/openapi.json");

/// One event of a stream.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
pub struct ServerSentEvent {
    event: Option<String>,
    data: String,
}

/// Describe the API
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", tag = "daemon", security(()),
    responses((status = OK, description = "This document.", body = Object)))]
pub async fn serve() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DESCRIPTION)
}

#[cfg(test)]
pub(super) use utoipa_axum::routes;

/// Like `utoipa_axum::routes!`, but takes only the path and the methods of each handler.
#[cfg(not(test))]
macro_rules! routes {
    ($($module:ident::$handler:ident),+) => {{
        use utoipa::openapi::{Paths, path::Operation};
        use utoipa_axum::{PathItemExt, paste};

        let (mut paths, mut router) = (Paths::new(), axum::routing::MethodRouter::new());
        $(paste! {
            let methods = <$module::[<__path_ $handler>] as utoipa::Path>::methods();
            let path = <$module::[<__path_ $handler>] as utoipa::Path>::path();
            for method in &methods {
                router = router.on(method.to_method_filter(), $module::$handler);
            }
            paths.add_path_operation(path, methods, Operation::new());
        })+
        (Vec::new(), paths, router)
    }};
    ($($handler:ident),+) => { routes!($(self::$handler),+) };
}
#[cfg(not(test))]
pub(super) use routes;
