//! Talks to the providers of models.
//!
//! Invariant: a dialect is an encoder and a decoder, and nothing else knows its format. Of a
//! client's request only the body goes upstream, never its key or other headers.

mod anthropic;
mod chat;
mod context;
pub(crate) mod dialect;
mod error;
mod exchange;
mod hints;
mod manners;

mod models;
pub(crate) mod mould;
pub(crate) mod responses;
mod retry;
mod routing;
mod tokens;

use std::sync::Mutex;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header};
use serde_json::Value;
use url::{Position, Url};

pub use context::Context;
pub use dialect::Round;
pub use error::{Fault, Refusal, UpstreamError};
pub use exchange::{Exchange, Progress};
pub use models::Model;
pub use routing::{Route, UnknownModel, Upstreams};
pub use tokens::estimate as estimate_tokens;

use crate::config::{Endpoint, UpstreamEntry, Variables};
use crate::json::Rope;
use crate::net::{Client, IfStale, ResponseBody, Via};
use crate::provider::Dialect;
use retry::Retries;

/// How much of a refusal is read.
const REFUSAL_BYTES: usize = 64 * 1024;

pub struct Upstream {
    pub name: String,
    entry: UpstreamEntry,
    link: Result<Link, String>,
    hints: hints::Hints,
    contexts: context::Contexts,
    manners: manners::Manners,
    listing: Mutex<Option<models::Listing>>,
}

/// The parts of a usable entry that every request needs.
struct Link {
    client: Client,
    base_url: Url,
    dialect: Dialect,
    headers: HeaderMap,
}

impl Link {
    /// A path with a leading slash starts above the base URL's `/v1`.
    fn target(&self, path: &str) -> String {
        let base = self.base_url.path().trim_end_matches('/');
        let (base, slash) =
            if path.starts_with('/') { (base.trim_end_matches("/v1"), "") } else { (base, "/") };
        let query = &self.base_url[Position::AfterPath..Position::AfterQuery];
        let path =
            path.split_once('?').filter(|_| !query.is_empty()).map_or(path, |(path, _)| path);
        [base, slash, path, query].concat()
    }
}

impl Upstream {
    fn new(name: &str, entry: &UpstreamEntry, variables: &Variables) -> Self {
        let link = entry.endpoint.clone().and_then(
            |Endpoint { base_url, dialect, key, mut headers, quirks }| {
                let codec = dialect::codec(dialect);
                if let Some(key) = key {
                    let own = quirks.as_ref().and_then(|quirks| quirks.key_header.as_deref());
                    let (name, scheme) = own.map_or(codec.key_header, |name| (name, ""));
                    let name: HeaderName =
                        name.parse().map_err(|_| format!("`{name}` is not a header name"))?;
                    let mut value =
                        HeaderValue::from_bytes(&[scheme.as_bytes(), key.as_bytes()].concat())
                            .unwrap_or(key);
                    value.set_sensitive(true);
                    headers.entry(name).or_insert(value);
                }
                for &(name, value) in codec.headers {
                    headers.entry(name).or_insert(HeaderValue::from_static(value));
                }

                let agent =
                    HeaderValue::from_static(concat!("toolmux/", env!("CARGO_PKG_VERSION")));
                headers.entry(header::USER_AGENT).or_insert(agent);
                headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                Ok(Link {
                    client: Client::new(&base_url, entry.timeout, &|name| variables.get(name))?,
                    base_url,
                    dialect,
                    headers,
                })
            },
        );
        Self {
            name: name.into(),
            entry: entry.clone(),
            link,
            hints: <_>::default(),
            contexts: <_>::default(),
            manners: manners::Manners::new(entry),
            listing: <_>::default(),
        }
    }

    /// Where it is, without anything that could be a secret; or what is wrong with its entry.
    pub fn origin(&self) -> Result<&str, &str> {
        self.link.as_ref().map(|link| link.client.origin()).map_err(String::as_str)
    }

    pub fn dialect(&self) -> Result<Dialect, UpstreamError> {
        self.link().map(|link| link.dialect).map_err(|fault| self.blame(fault))
    }

    /// Sends `body` to `path` and hands back the reply unread.
    pub async fn forward(
        &self,
        path: &str,
        body: &Rope,
        via: &Via,
    ) -> Result<Response<ResponseBody>, UpstreamError> {
        let mut retries = Retries::default();
        loop {
            match self.send(Method::POST, path, body, via).await {
                Ok(response) => return Ok(response),
                Err(fault) => retries.wait_after(fault).await.map_err(|fault| self.blame(fault))?,
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: &Rope,
        via: &Via,
    ) -> Result<Response<ResponseBody>, Fault> {
        let link = self.link()?;
        let request = || {
            let mut request = Request::new(body.clone());
            *request.method_mut() = method.clone();
            // With room for `via`, the host and the length.
            let headers = request.headers_mut();
            headers.reserve(link.headers.len() + 3);
            link.headers.iter().for_each(|(name, value)| _ = headers.append(name, value.clone()));
            via.stamp(headers);
            request
        };
        let response = link.client.send(&link.target(path), IfStale::SendAgain, request).await?;
        self.manners.recognise(|| response.headers().get(header::SERVER)?.to_str().ok());
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.read(REFUSAL_BYTES).await.unwrap_or_default();
        Err(Fault::from_response(&head, &String::from_utf8_lossy(&body)))
    }

    fn link(&self) -> Result<&Link, Fault> {
        self.link.as_ref().map_err(|fault| Fault::Misconfigured(fault.clone()))
    }

    pub fn blame(&self, mut fault: Fault) -> UpstreamError {
        let mask = |text: &mut String| *text = self.entry.secrets.mask(text);
        match &mut fault {
            Fault::Refused(refusal) => {
                mask(&mut refusal.message);
                let details = Value::Object(std::mem::take(&mut refusal.details)).to_string();
                refusal.details =
                    serde_json::from_str(&self.entry.secrets.mask(&details)).unwrap_or_default();
            }
            Fault::Unreachable(text) | Fault::Cut(text) | Fault::Unusable(text) => mask(text),
            Fault::Misconfigured(_)
            | Fault::Untranslatable(_)
            | Fault::TooLong { .. }
            | Fault::Silent(_) => {}
        }
        UpstreamError { upstream: self.name.clone(), fault }
    }
}
