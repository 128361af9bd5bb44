//! Calls the running daemon over its control socket.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::UnixStream;

use crate::config::Paths;

pub struct Client(SendRequest<Full<Bytes>>);

impl Client {
    pub async fn connect(paths: &Paths) -> Result<Self> {
        let stream = UnixStream::connect(&paths.socket).await.with_context(|| {
            format!(
                "toolmux is not running (nothing answers on {}); start it with `toolmux serve`",
                paths.socket.display()
            )
        })?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.send(Method::GET, path, "").await
    }

    pub async fn post<T: DeserializeOwned>(&mut self, path: &str, body: &str) -> Result<T> {
        self.send(Method::POST, path, body).await
    }

    async fn send<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: &str,
    ) -> Result<T> {
        let request = Request::builder().method(method).uri(path).header(header::HOST, "toolmux");
        let request = request.body(Full::from(body.to_owned()))?;
        let exchange = async {
            self.0.ready().await?;
            let (head, body) = self.0.send_request(request).await?.into_parts();
            hyper::Result::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = exchange.await.context("the daemon went away")?;
        if !status.is_success() {
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            bail!("{}", reply["error"]["message"].as_str().unwrap_or(status.as_str()));
        }
        serde_json::from_slice(&body)
            .context("the daemon's reply was not understood; is it the same version?")
    }
}

/// `text` as one segment of a path.
pub fn segment(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
