//! The daemon as an endpoint, for replies that stream.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderMap, Method, Response};
use serde_json::Value;

use super::control_socket;
use crate::cli::exit::{self, Exit};
use crate::config::Paths;
use crate::json::Rope;
use crate::mcp::http::{Endpoint, Messages};
use crate::net::{Client, IfStale, NetError, ResponseBody, Via};
use crate::supervisor::MARK;

/// The daemon has its own time limits, and says when one is reached.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 3600);

pub async fn local_daemon(paths: &Paths, path: &str) -> Result<Endpoint> {
    control_socket(paths).await?;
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
    Ok(body_of(accepted(response).await?).await)
}

/// The response, unless the request did not get through or was refused.
pub async fn accepted(
    sent: Result<Response<ResponseBody>, NetError>,
) -> Result<Response<ResponseBody>> {
    let response = sent.map_err(|error| Exit::NotRunning.because(format!("toolmux {error}")))?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(exit::refusal(status, &body_of(response).await)),
    }
}

async fn body_of(response: Response<ResponseBody>) -> Value {
    let text = Messages::new(response).next_text().await.ok().flatten().unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}
