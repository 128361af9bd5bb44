//! Makes the requests of a login, to addresses that a remote server has chosen.
//!
//! Invariant: nothing travels unencrypted off this machine, and a server elsewhere cannot turn us
//! on the plain services of this machine or its network.

use std::{collections::BTreeMap, time::Duration};

use http::{HeaderValue, Request, Response, StatusCode, header};
use rmcp::transport::auth::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy,
    OAuthHttpRequest,
};
use tokio::time::timeout;
use url::{Host, Position, Url};

use crate::json::Writer;
use crate::net::{Client, IfStale, NetError};

pub const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 1 << 20;
const MOST_REDIRECTS: usize = 3;

#[derive(Clone)]
pub struct Web {
    pub server: Url,
    /// For the proxy settings.
    pub env: BTreeMap<String, String>,
}

impl Web {
    /// On a connection of its own, so that it is never sent twice.
    pub async fn send(&self, request: &Request<Vec<u8>>) -> Result<Response<Vec<u8>>, String> {
        let url = Url::parse(&request.uri().to_string()).map_err(|error| error.to_string())?;
        let origin = url.origin().ascii_serialization();
        if !self.allows(&url) {
            return Err(format!("{origin} is not an https address that this server may name"));
        }
        let client = Client::new(&url, TIMEOUT, &|name| self.env.get(name).map(String::as_str))?;
        let body = Writer::build(|out| out.framing(&String::from_utf8_lossy(request.body())));
        let mut request = request.clone().map(|_| body.into_rope());
        // Some providers turn away a request that has none.
        request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static("toolmux"));
        let exchange = async {
            let target = &url[Position::BeforePath..Position::AfterQuery];
            let response = client.send(target, IfStale::Fail, || request.clone()).await?;
            let (head, body) = response.into_parts();
            Ok(Response::from_parts(head, body.read(LARGEST_REPLY).await?.into()))
        };
        let exchanged = timeout(TIMEOUT, exchange).await.unwrap_or(Err(NetError::Silent(TIMEOUT)));
        exchanged.map_err(|error| format!("{origin} {error}"))
    }

    /// A name that resolves to a private address is stopped by its certificate.
    fn allows(&self, url: &Url) -> bool {
        match is_local(url) {
            true => is_local(&self.server) && is_private(url),
            false => is_private(url) && OAuthAddressPolicy::new(&self.server).allows_url(url),
        }
    }
}

impl OAuthHttpClient for Web {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = asked.request;
            let follows = asked.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            for _ in 0..=MOST_REDIRECTS {
                let response = self.send(&request).await?;
                match moved_to(&request, &response).filter(|_| follows) {
                    Some(url) => *request.uri_mut() = url.as_str().parse()?,
                    None => return Ok(response),
                }
            }
            Err("too many redirects".into())
        })
    }
}

/// Where the same request is to be made again, within the same origin.
fn moved_to(request: &Request<Vec<u8>>, response: &Response<Vec<u8>>) -> Option<Url> {
    let keeps_method = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT];
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    let from = Url::parse(&request.uri().to_string()).ok()?;
    let to = from.join(location).ok()?;
    (keeps_method.contains(&response.status()) && to.origin() == from.origin()).then_some(to)
}

/// Whether what is sent there is kept from everyone on the way.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_local(url)
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_elsewhere_may_name_only_public_https_addresses() {
        let allows = |server: &str, named: &str| {
            Web { server: server.parse().unwrap(), env: BTreeMap::new() }
                .allows(&named.parse().unwrap())
        };
        let (remote, local) = ("https://mcp.example/mcp", "http://127.0.0.1:1/mcp");

        assert!(allows(remote, "https://id.example/token"));
        assert!(allows(local, "http://localhost:2/token"));
        assert!(!allows(local, "http://id.example/token"));
        for named in
            ["http://id.example", "http://127.0.0.1:2", "https://[::1]", "https://10.0.0.1"]
        {
            assert!(!allows(remote, named), "{named}");
        }
    }
}
