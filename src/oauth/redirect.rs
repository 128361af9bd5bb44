//! Listens on loopback for the browser, which comes back from a login with its outcome in the URL.

use std::{io, net::Ipv4Addr};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

pub struct Listener {
    pub url: Url,
    socket: TcpListener,
}

impl Listener {
    pub async fn bind(port: u16) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", socket.local_addr()?);
        Ok(Self { url: url.parse().map_err(io::Error::other)?, socket })
    }

    /// The first URL that carries `state`. Any web page can send us others, which change nothing.
    pub async fn visited(&self, state: &str) -> io::Result<Url> {
        // Side by side, because browsers open connections that they never use.
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.socket.accept() => {
                    visits.spawn(greet(accepted?.0, self.url.clone(), state.to_owned()));
                }
                Some(visit) = visits.join_next() => {
                    if let Ok(Some(url)) = visit {
                        return Ok(url);
                    }
                }
            }
        }
    }
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn greet(stream: TcpStream, base: Url, state: String) -> Option<Url> {
    let visited = std::sync::OnceLock::new();
    let answer = |request: Request<_>| {
        let url = base.join(&request.uri().to_string()).ok();
        let (status, text) = match url
            .filter(|url| parameter(url, "state").as_ref() == Some(&state))
        {
            Some(url) => {
                visited.get_or_init(|| url);
                (StatusCode::OK, "You can close this tab. The terminal shows how the login went.\n")
            }
            None => (StatusCode::BAD_REQUEST, "This is not the login that toolmux waits for.\n"),
        };
        let page = Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain");
        std::future::ready(page.body(Full::<Bytes>::from(text)))
    };
    let mut server = http1::Builder::new();
    let _ =
        server.keep_alive(false).serve_connection(TokioIo::new(stream), service_fn(answer)).await;
    visited.into_inner()
}
