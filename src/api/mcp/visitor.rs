//! Works out what a request to `/mcp` may see, from its key, its path and its headers.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::{HeaderMap, Uri, header::ACCEPT, request::Parts};

use crate::api::admin::servers::no_such_server;
use crate::api::auth::{Principal, Who};
use crate::api::{ApiError, Code, extract::Name, plan};
use crate::daemon::Daemon;
use crate::hub::{Hub, Session, View, Visit};
use crate::mcp::http::headers::{FROM_STDIO, SESSION, VERSION};
use crate::toolbox::Caller;

const TOOLS: &str = "x-toolmux-tools";

pub struct Visitor {
    pub caller: Caller,
    pub headers: HeaderMap,
    uri: Uri,
    view: View,
}

/// The session that a request names.
pub enum Named {
    Nothing,
    Known(Arc<Session>),
    Unknown,
}

impl FromRequestParts<Arc<Daemon>> for Visitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, ApiError> {
        let who = Who::from_request_parts(parts, daemon).await.expect("the key has been checked");
        let (who, config): (&Principal, _) = (&who, daemon.snapshot().config.clone());
        let profile = who.profile().map(|tied| plan::tied_profile(&config, tied)).transpose()?;
        let mut selection = plan::selection(&parts.headers, &config, profile)?;
        let is_single = parts.uri.path() != "/mcp";
        if is_single {
            let Name(name) = Name::from_request_parts(parts, daemon).await?;
            let known = || config.servers.keys().filter(|name| selection.names(name));
            if !known().any(|known| *known == name) {
                return Err(ApiError::new(Code::ServerNotFound, no_such_server(&name, known())));
            }
            selection.servers = Some(vec![name]);
        }
        let in_header = parts.headers.get(TOOLS).map(|how| how.to_str().unwrap_or_default());
        let is_deferred = match parameter(&parts.uri, "tools").or(in_header) {
            None | Some("all") => false,
            Some("search") => true,
            Some(_) => {
                let message = format!("`tools` and `{TOOLS}` take `all` or `search`.");
                return Err(ApiError::new(Code::InvalidRequest, message));
            }
        };
        Ok(Self {
            caller: who.caller.clone(),
            headers: std::mem::take(&mut parts.headers),
            uri: parts.uri.clone(),
            view: View { config, selection, is_single, is_deferred },
        })
    }
}

impl Visitor {
    pub fn revision(&self) -> Option<&str> {
        self.headers.get(VERSION)?.to_str().ok()
    }

    pub fn session(&self, hub: &Hub) -> Named {
        let in_header = self.headers.get(SESSION).map(|id| id.to_str().unwrap_or_default());
        match in_header.or_else(|| parameter(&self.uri, "sessionId")) {
            Some(id) => hub.sessions.find(id, &self.caller.id).map_or(Named::Unknown, Named::Known),
            None => Named::Nothing,
        }
    }

    /// Where a client of HTTP+SSE posts in this session.
    pub fn endpoint(&self, session: &Session) -> String {
        let tools = if self.view.is_deferred { "&tools=search" } else { "" };
        format!("{}?sessionId={}{tools}", self.uri.path(), session.id)
    }

    pub fn takes_streams(&self) -> bool {
        let accepted = self.headers.get(ACCEPT).and_then(|accepted| accepted.to_str().ok());
        accepted.is_some_and(|accepted| accepted.contains("text/event-stream"))
    }

    pub fn into_visit(self, session: Option<Arc<Session>>) -> Arc<Visit> {
        let headers =
            (session.is_none() && !self.headers.contains_key(FROM_STDIO)).then_some(self.headers);
        Arc::new(Visit { view: self.view, caller: Arc::new(self.caller), session, headers })
    }
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}
