//! Sends a chat to the daemon, and reads its reply piece by piece.

use anyhow::Result;
use async_stream::try_stream;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http::{HeaderName, Method, Response};
use http_body_util::BodyExt;
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use super::endpoint::accepted;
use crate::cli::exit::{self, Exit};
use crate::json::Raw;
use crate::mcp::http::{Endpoint, headers};
use crate::mcp::{Line, Lines, MAX_MESSAGE_BYTES};
use crate::net::{IfStale, ResponseBody};
use crate::orchestrator::NO_LONGER_WAITING;
use crate::toolbox::WAITING;

pub enum Piece {
    /// The completion's id. It comes once, first.
    Begun(String),
    /// The servers whose tools had to be left out.
    Unavailable(String),
    Text(String),
    Reasoning(String),
    /// Only with the header `x-toolmux-steps`.
    Step(Step),
    /// The daemon's words on what it is waiting for.
    Waiting(String),
    NoLongerWaiting,
    /// With its `finish_reason`.
    Finished(String),
    Usage(Value),
}

/// A call that starts, or with a `status`, one that has ended.
#[derive(Deserialize)]
pub struct Step {
    pub call: Call,
    pub status: Option<String>,
    #[serde(default)]
    pub elapsed_ms: u64,
    #[serde(default)]
    pub result_preview: String,
}

#[derive(Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Raw,
}

/// Dropping the stream hangs up, which stops the run.
pub fn pieces<'a>(
    daemon: &'a Endpoint,
    model: &'a str,
    messages: &'a [Value],
    extra_headers: &'a [(&'static str, &'a str)],
) -> impl Stream<Item = Result<Piece>> + 'a {
    try_stream! {
        let response = send(daemon, model, messages, extra_headers).await?;
        if let Some(names) = response.headers().get("x-toolmux-unavailable") {
            yield Piece::Unavailable(percent_decode(names.as_bytes()).decode_utf8_lossy().into());
        }
        let (mut lines, mut has_begun) = (lines_of(response.into_body()), false);
        while let Some(line) = lines.next().await {
            let Line::Whole(line) = line else { continue };
            let pieces = match String::from_utf8_lossy(&line).split_once(": ") {
                Some(("data", "[DONE]")) => return,
                Some(("data", chunk)) => read_chunk(chunk, &mut has_begun),
                Some(("", comment)) => Ok(Vec::from_iter(read_comment(comment))),
                _ => continue,
            };
            for piece in pieces? {
                yield piece;
            }
        }
        Err(Exit::NotRunning.because("toolmux stopped before it had answered."))?;
    }
}

async fn send(
    daemon: &Endpoint,
    model: &str,
    messages: &[Value],
    extra_headers: &[(&'static str, &str)],
) -> Result<Response<ResponseBody>> {
    let request = json!({
        "model": model,
        "messages": messages,
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    let body = Bytes::from(request.to_string()).into();
    let extra = extra_headers
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), headers::encode(value)));
    accepted(daemon.send(Method::POST, &daemon.url, &extra.collect(), &body, IfStale::Fail).await)
        .await
}

/// By lines, because steps and waits come as comments, which a reader of events skips.
fn lines_of(body: ResponseBody) -> Lines<impl AsyncRead + Unpin> {
    let chunks = body.into_data_stream().map_err(std::io::Error::other);
    Lines::new(StreamReader::new(chunks), MAX_MESSAGE_BYTES)
}

fn read_chunk(chunk: &str, has_begun: &mut bool) -> Result<Vec<Piece>> {
    let chunk: Value = serde_json::from_str(chunk).unwrap_or_default();
    if let Some(failure) = exit::failure_in(&chunk) {
        return Err(failure);
    }
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
    let (choice, is_first) = (&chunk["choices"][0], !std::mem::replace(has_begun, true));
    let delta = |key: &str| text(&choice["delta"][key]);
    let pieces = [
        text(&chunk["id"]).filter(|_| is_first).map(Piece::Begun),
        delta("reasoning_content").or_else(|| delta("reasoning")).map(Piece::Reasoning),
        delta("content").map(Piece::Text),
        delta("refusal").map(Piece::Text),
        text(&choice["finish_reason"]).map(Piece::Finished),
        chunk["usage"].is_object().then(|| Piece::Usage(chunk["usage"].clone())),
    ];
    Ok(pieces.into_iter().flatten().collect())
}

fn read_comment(comment: &str) -> Option<Piece> {
    match comment {
        NO_LONGER_WAITING => Some(Piece::NoLongerWaiting),
        _ if comment.starts_with(WAITING) => Some(Piece::Waiting(comment.into())),
        _ => serde_json::from_str(comment.strip_prefix("step ")?).ok().map(Piece::Step),
    }
}
