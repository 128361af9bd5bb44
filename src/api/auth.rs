//! Decides who gets in, and as whom.

use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::header::AUTHORIZATION;
use axum::response::IntoResponse;
use axum::routing::Route;
use futures_util::future::{FutureExt, ok};
use sha2::{Digest, Sha256};
use tower::{Service, layer::layer_fn, service_fn};

use super::listener::Peer;
use super::{ApiError, Code, Routes, extract::discard};
use crate::daemon::Daemon;
use crate::net::Via;
use crate::store::KeySettings;
use crate::toolbox::Caller;
use crate::trace;

/// Who has sent the request.
pub type Who = Extension<Arc<Principal>>;

type Identify = fn(&Daemon, &Request) -> Result<Principal, ApiError>;

pub struct Principal {
    pub caller: Caller,
    /// `None` for the owner.
    pub key: Option<KeySettings>,
}

impl Principal {
    fn owner() -> Self {
        Self { caller: Caller::owner(), key: None }
    }

    /// The one profile that it may use.
    pub fn profile(&self) -> Option<&str> {
        self.key.as_ref()?.profile.as_deref()
    }
}

/// All that is stored of an app key. The key is random, so a plain hash cannot be reversed.
pub fn hash_key(key: &[u8]) -> String {
    hex::encode(Sha256::digest(key))
}

/// Lets a request through to `routes` only if `identify` accepts it.
///
/// Not axum's `from_fn`, which clones and boxes the route twice more for every request.
pub fn guard(routes: Routes, daemon: &Arc<Daemon>, identify: Identify) -> Routes {
    let daemon = daemon.clone();
    routes.route_layer(layer_fn(move |mut route: Route| {
        let daemon = daemon.clone();
        service_fn(move |mut request: Request| match identify(&daemon, &request) {
            Ok(who) => {
                request.extensions_mut().insert(Arc::new(who));
                let parent = trace::Context::of(request.headers());
                trace::continuing(parent, route.call(request)).left_future()
            }
            Err(refusal) => {
                discard(request.into_body());
                ok(refusal.into_response()).right_future()
            }
        })
    }))
}

pub fn identify_owner(daemon: &Daemon, request: &Request) -> Result<Principal, ApiError> {
    identify(daemon, request).and_then(|who| match who.key {
        Some(_) => Err(ApiError::new(
            Code::CallerNotAllowed,
            "An app key reaches only /v1 and /mcp. This route needs the key that `toolmux key` prints.",
        )),
        None => Ok(who),
    })
}

pub fn bearer(request: &Request) -> Option<&[u8]> {
    let header = request.headers().get(AUTHORIZATION)?;
    let (scheme, key) = header.as_bytes().split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| key.trim_ascii())
}

pub fn identify(daemon: &Daemon, request: &Request) -> Result<Principal, ApiError> {
    // Before the key, because our own requests carry none and a 401 would hide the real cause.
    if Via::of(request.headers()).includes_us() {
        let message = "This request came from toolmux itself: an upstream's `base_url`, or one of the servers, leads back to the daemon.";
        return Err(ApiError::new(Code::RequestLoop, message));
    }
    let problem = match (request.extensions().get(), bearer(request)) {
        (Some(Peer::Owner), _) => return Ok(Principal::owner()),
        (Some(Peer::Stranger), _) => {
            let message = "The control socket serves only its owner, and no process that an MCP server started.";
            return Err(ApiError::new(Code::CallerNotAllowed, message));
        }
        (_, Some(key)) => match holder_of(daemon, key) {
            Some(who) => return Ok(who),
            None => "This key is not toolmux's, or has been revoked.",
        },
        _ if request.headers().contains_key(AUTHORIZATION) => {
            "The Authorization header is not of the form `Bearer KEY`."
        }
        _ => "This request has no key.",
    };
    let message = format!(
        "{problem} Run `toolmux key`, and give what it prints to your client as its API key."
    );
    Err(ApiError::new(Code::InvalidApiKey, message))
}

fn holder_of(daemon: &Daemon, key: &[u8]) -> Option<Principal> {
    let owner_key = &daemon.snapshot().config.owner_key;
    if owner_key.accepts(key) {
        return Some(Principal::owner());
    }
    let id = hash_key(key);
    let Some(settings) = daemon.store.access().keys.get(&id).map(|key| key.settings.clone()) else {
        return daemon.sessions.is_open(owner_key.expose(), key).then(Principal::owner);
    };
    Some(Principal {
        caller: Caller { id, name: settings.name.clone(), run: None, is_patient: false },
        key: Some(settings),
    })
}
