//! The daemon as an endpoint, for replies that stream.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderMap, Method, Response};
use serde_json::Value;
use tokio::net::UnixStream;

use super::not_running;
use crate::cli::exit::Exit;
use crate::config::Paths;
use crate::json::Rope;
use crate::mcp::http::{Endpoint, Messages};
use crate::net::{Client, IfStale, ResponseBody, Via};
use crate::supervisor::MARK;

/// The daemon has its own time limits, and says when one is reached.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 3600);

pub async fn local_daemon(paths: &Paths, path: &str) -> Result<Endpoint> {
    UnixStream::connect(&paths.socket)
        .await
        .map_err(|_| Exit::NotRunning.because(not_running(paths)))?;
    Ok(Endpoint {
        client: Client::over_socket(&paths.socket, LONGEST_SILENCE),
        url: format!("http://toolmux{path}").parse()?,
        headers: provenance(),
    })
}

/// Lets a daemon see that it has started this process itself.
pub fn provenance() -> HeaderMap {
    let (mut headers, mark) = (HeaderMap::new(), std::env::var(MARK).unwrap_or_default());
    if let Some((daemon, _)) = mark.split_once('.') {
        Via::from_daemon(daemon).stamp(&mut headers);
    }
    headers
}

/// One request whose refusal is a reason not to start.
pub async fn check(daemon: &Endpoint, method: Method, path: &str, body: &Rope) -> Result<Value> {
    let url = daemon.url.join(path)?;
    let response = daemon.send(method, &url, &HeaderMap::new(), body, IfStale::SendAgain).await;
    let response =
        response.map_err(|error| Exit::NotRunning.because(format!("toolmux {error}")))?;
    if !response.status().is_success() {
        let (code, message) = refusal(response).await;
        return Err(Exit::for_code(&code).because(message));
    }
    Ok(body_of(response).await)
}

/// Its code and its message.
pub async fn refusal(response: Response<ResponseBody>) -> (String, String) {
    let (status, reply) = (response.status(), body_of(response).await);
    let [code, message] = ["code", "message"].map(|key| reply["error"][key].as_str());
    (
        code.unwrap_or_default().into(),
        message.map_or_else(|| format!("HTTP {status}"), String::from),
    )
}

async fn body_of(response: Response<ResponseBody>) -> Value {
    let text = Messages::new(response).next_text().await.ok().flatten().unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}
