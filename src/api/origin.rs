//! Keeps web pages out, but for our own and those in `allowed_origins`.
//!
//! Invariant: `Host` is never trusted. A page on a rebound name sends one that matches its origin.

use std::{net::SocketAddr, sync::Arc};

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{ApiError, Code};
use crate::daemon::Daemon;
use crate::wording::excerpt;

pub struct Origins {
    daemon: Arc<Daemon>,
    own: Vec<String>,
}

impl Origins {
    pub fn new(daemon: &Arc<Daemon>, addresses: &[SocketAddr]) -> Arc<Self> {
        let own = addresses.iter().flat_map(|address| {
            let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
            let hosts = ["localhost", "127.0.0.1", "[::1]"].into_iter().filter(move |_| is_local);
            hosts
                .map(|host| format!("http://{host}:{}", address.port()))
                .chain([format!("http://{address}")])
        });
        // A browser leaves the default port out.
        let own = own.map(|origin| origin.trim_end_matches(":80").to_owned());
        Arc::new(Self { daemon: daemon.clone(), own: own.collect() })
    }

    fn allow(&self, origin: &str) -> bool {
        let snapshot = self.daemon.snapshot();
        let mut allowed = self.own.iter().chain(&snapshot.config.settings.allowed_origins);
        allowed.any(|allowed| allowed.trim().trim_end_matches('/').eq_ignore_ascii_case(origin))
    }
}

pub async fn check(State(origins): State<Arc<Origins>>, request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
        return next.run(request).await;
    };
    let name = String::from_utf8_lossy(origin.as_bytes());
    if !origins.allow(&name) {
        // Browsers name the origin when they load a page's own modules. Under an address that we
        // do not know, the dashboard has to run to be able to show the refusal below.
        if request.method() == Method::GET && super::ui::is_file(request.uri().path()) {
            return next.run(request).await;
        }
        let message = format!(
            "Requests from the web page at {} are refused. If you trust it, add it to `allowed_origins` in config.toml.",
            excerpt(&name, 200)
        );
        return ApiError::new(Code::OriginNotAllowed, message).into_response();
    }
    let mut response = if request.method() == Method::OPTIONS {
        preflight(&request)
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    response
}

fn preflight(request: &Request) -> Response {
    let granted = [
        ("access-control-allow-methods", "GET, POST, DELETE"),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "600"),
    ];
    let asked = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let asked = asked.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
    (StatusCode::NO_CONTENT, granted, asked, ()).into_response()
}
