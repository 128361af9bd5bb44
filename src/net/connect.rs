//! Opens connections: directly or through a proxy, with TLS or without.

use std::path::{Path, PathBuf};
use std::{pin::Pin, sync::Arc, task::Context, time::Duration};

use http::{HeaderValue, Request, Uri, header};
use hyper::client::conn::http1;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::{net::UnixStream, sync::OnceCell, time::timeout};
use tower::{BoxError, ServiceExt};
use url::{Host, Url};

use super::NetError;
use crate::json::Rope;
use crate::sync::unblock;

use crate::wording::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Transport: hyper::rt::Read + hyper::rt::Write + Send + Unpin {}
impl<T: hyper::rt::Read + hyper::rt::Write + Send + Unpin> Transport for T {}

type Driver = http1::Connection<Box<dyn Transport>, Rope>;

pub struct Connection {
    pub sender: http1::SendRequest<Rope>,
    driver: Option<Pin<Box<Driver>>>,
}

impl Connection {
    /// Does the reading and writing that is due. A failure shows in the request or its body.
    pub fn drive(&mut self, context: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| driver.as_mut().poll(context).is_ready()) {
            self.driver = None;
        }
    }
}

pub struct Connector {
    origin: String,
    target: Uri,
    host: HeaderValue,
    /// Instead of the network.
    socket: Option<PathBuf>,
    proxy: Option<Intercept>,
}

impl Connector {
    pub fn new<'a>(url: &Url, variable: &dyn Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let origin = url.origin().ascii_serialization();
        let target: Uri =
            origin.parse().map_err(|error| format!("the URL cannot be used: {error}"))?;
        let host = target.authority().and_then(|host| host.as_str().parse().ok());
        let proxy = if is_loopback(url) { None } else { proxies(variable)?.intercept(&target) };
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err("its proxy is not an http:// one; set HTTPS_PROXY to one, or list the host in NO_PROXY".into());
        }
        Ok(Self { host: host.ok_or("the URL has no host")?, origin, target, socket: None, proxy })
    }

    pub fn over_socket(path: &Path) -> Self {
        let (host, origin) = (HeaderValue::from_static("toolmux"), path.display().to_string());
        Self { host, origin, target: Uri::default(), socket: Some(path.into()), proxy: None }
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn address(
        &self,
        mut request: Request<Rope>,
        target: &str,
    ) -> Result<Request<Rope>, NetError> {
        let origin = if self.proxy.is_some() && !self.is_tls() { self.origin.as_str() } else { "" };
        let uri = Uri::try_from([origin, target].concat());
        *request.uri_mut() =
            uri.map_err(|error| NetError::Unreachable(format!("at {} ({error})", self.origin)))?;
        request.headers_mut().entry(header::HOST).or_insert_with(|| self.host.clone());
        if let Some(credentials) =
            self.proxy.as_ref().and_then(Intercept::basic_auth).filter(|_| !self.is_tls())
        {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(request)
    }

    pub async fn connect(&self) -> Result<Connection, NetError> {
        let connected = async {
            let transport =
                timeout(CONNECT_TIMEOUT, self.open()).await.map_err(|_| "timed out")??;
            let (sender, driver) = http1::handshake(transport).await?;
            Ok(Connection { sender, driver: Some(Box::pin(driver)) })
        };
        connected.await.map_err(|error: BoxError| {
            let through = if self.proxy.is_some() { " through the proxy" } else { "" };
            NetError::Unreachable(format!("at {}{through} ({})", self.origin, with_causes(&*error)))
        })
    }

    fn is_tls(&self) -> bool {
        self.origin.starts_with("https:")
    }

    async fn open(&self) -> Result<Box<dyn Transport>, BoxError> {
        if let Some(path) = &self.socket {
            return Ok(Box::new(TokioIo::new(UnixStream::connect(path).await?)));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let target = self.target.clone();
        Ok(match (&self.proxy, self.is_tls()) {
            (None, false) => Box::new(tcp.oneshot(target).await?),
            (Some(proxy), false) => Box::new(tcp.oneshot(proxy.uri().clone()).await?),
            (None, true) => {
                Box::new(HttpsConnector::from((tcp, tls().await?)).oneshot(target).await?)
            }
            (Some(proxy), true) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                Box::new(HttpsConnector::from((tunnel, tls().await?)).oneshot(target).await?)
            }
        })
    }
}

/// Loaded on first use: reading the system's certificates takes longer than the rest of start-up.
async fn tls() -> Result<Arc<rustls::ClientConfig>, BoxError> {
    static TLS: OnceCell<Arc<rustls::ClientConfig>> = OnceCell::const_new();
    let load = || {
        let builder = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        Ok(Arc::new(
            builder
                .with_safe_default_protocol_versions()?
                .with_native_roots()?
                .with_no_client_auth(),
        ))
    };
    TLS.get_or_try_init(|| unblock(load)).await.cloned()
}

/// Not straight from the process, so that the `env` file can name a proxy.
fn proxies<'a>(variable: &dyn Fn(&str) -> Option<&'a str>) -> Result<Matcher, String> {
    let get = |name: &str| {
        variable(&name.to_uppercase()).or(variable(name)).unwrap_or_default().to_owned()
    };
    let proxies =
        Matcher::builder().all(get("all_proxy")).http(get("http_proxy")).https(get("https_proxy"));
    // Going round a proxy that was asked for could be a leak.
    proxies
        .no(get("no_proxy"))
        .build_strict()
        .map_err(|_| "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a URL".into())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        None => false,
    }
}
