//! The dashboard at `/ui` and the API viewer at `/docs`: static files, which need no key.
//!
//! Invariant: the pages are clients of the admin routes like any other, and run nothing but these files.

mod files;
pub mod sign_in;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use xxhash_rust::xxh3::xxh3_64;

use super::Routes;

/// With Trusted Types and no policy, the browser itself refuses to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub fn routes() -> Routes {
    ["/ui", "/ui/", "/ui/{*file}", "/docs", "/docs/"]
        .into_iter()
        .fold(Routes::new(), |routes, path| routes.route(path, get(serve)))
}

pub fn is_file(path: &str) -> bool {
    file_at(path).is_some()
}

/// Its name and its text.
fn file_at(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = match path {
        "/ui" | "/ui/" => "index.html",
        "/docs" | "/docs/" => "docs.html",
        _ => path.strip_prefix("/ui/")?,
    };
    files::ALL.iter().copied().find(|(name, _)| *name == wanted)
}

async fn serve(uri: Uri, headers: HeaderMap) -> Response {
    let Some((name, text)) = file_at(uri.path()) else {
        return super::no_such_route(uri).await.into_response();
    };
    let tag = format!("\"{:x}\"", xxh3_64(text.as_bytes()));
    let is_cached = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let head = [
        ("content-type", media_type(name)),
        ("etag", &tag),
        ("cache-control", "no-cache"),
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    if is_cached {
        (StatusCode::NOT_MODIFIED, head).into_response()
    } else {
        (head, text).into_response()
    }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
