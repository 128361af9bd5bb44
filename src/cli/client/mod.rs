//! Calls the admin routes: those of the running daemon, or of a stand-in made from the files.

pub mod claim;
pub mod endpoint;
pub mod reply;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::UnixStream;

use super::exit::{self, Exit};
use super::output::tell_error;
use super::service;
use crate::api;
use crate::config::{Config, Flags, Paths};
use crate::daemon::Daemon;
use crate::store::Store;
use crate::supervisor::Starting;

pub const POLL: Duration = Duration::from_millis(100);

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    stand_in: Option<Arc<Daemon>>,
}

impl Client {
    pub async fn connect(paths: &Paths) -> Result<Self> {
        Self::over(control_socket(paths).await?, None).await
    }

    /// A daemon in this process that listens nowhere and starts no server unless asked to.
    pub async fn stand_in(paths: &Paths, store: Arc<Store>) -> Result<Self> {
        let daemon = Daemon::start(
            Config::load(paths, &Flags::default())?,
            Flags::default(),
            store,
            Starting::OnlyWhenAsked,
        );
        Self::over(api::connect_in_process(&daemon)?, Some(daemon)).await
    }

    pub async fn connect_or_stand_in(paths: &Paths) -> Result<Self> {
        match Self::connect(paths).await {
            Ok(client) => Ok(client),
            Err(_) => Self::stand_in(paths, Store::none()).await,
        }
    }

    /// One request about what is stored, to the daemon or else to the store itself.
    pub async fn ask_store(paths: &Paths, method: Method, path: &str, body: &str) -> Result<Value> {
        let mut client = match Self::connect(paths).await {
            Ok(client) => client,
            Err(_) => match claim::store(paths).await? {
                Some(store) => Self::stand_in(paths, store).await?,
                None => Self::connect(paths).await?,
            },
        };
        let reply = client.send(method, path, body).await;
        client.close().await;
        reply
    }

    pub fn is_stand_in(&self) -> bool {
        self.stand_in.is_some()
    }

    /// Stops what a stand-in has started.
    pub async fn close(self) {
        if let Some(daemon) = self.stand_in {
            daemon.store.troubles().iter().for_each(|trouble| tell_error(trouble));
            daemon.stop().await;
        }
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.send(Method::GET, path, "").await
    }

    pub async fn post<T: DeserializeOwned>(&mut self, path: &str, body: &str) -> Result<T> {
        self.send(Method::POST, path, body).await
    }

    /// The server, once it is no longer on its first try at starting.
    pub async fn settled(&mut self, name: &str) -> Result<Value> {
        loop {
            let server: Value = self.get(&server_path(name, "")).await?;
            if server["state"] != "starting" || server["error"].is_string() {
                return Ok(server);
            }
            tokio::time::sleep(POLL).await;
        }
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
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request).await?.into_parts();
            hyper::Result::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) =
            exchange.await.map_err(|_| Exit::NotRunning.because("the daemon went away"))?;
        if !status.is_success() {
            return Err(exit::refusal(status, &serde_json::from_slice(&body).unwrap_or_default()));
        }
        serde_json::from_slice(&body)
            .context("the daemon's reply was not understood; is it the same version?")
    }

    async fn over(stream: UnixStream, stand_in: Option<Arc<Daemon>>) -> Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self { sender, stand_in })
    }
}

async fn control_socket(paths: &Paths) -> Result<UnixStream> {
    let connected = UnixStream::connect(&paths.socket).await;
    connected.map_err(|_| Exit::NotRunning.because(not_running(paths)))
}

pub fn not_running(paths: &Paths) -> String {
    let how = match service::is_installed(paths) {
        true => "`systemctl --user start toolmux`",
        false => "`toolmux serve`, or for good with `toolmux service install`",
    };
    format!("toolmux is not running; start it with {how}")
}

pub fn server_path(name: &str, rest: &str) -> String {
    format!("/admin/servers/{}{rest}", segment(name))
}

/// `text` as one segment of a path, or one value in a query.
pub fn segment(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
