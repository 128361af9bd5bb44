//! Sends a chat to the daemon, and reads its reply piece by piece.

use std::pin::pin;

use anyhow::Result;
use async_stream::try_stream;
use futures_util::{Stream, stream};
use http::{HeaderName, Method};
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::io::StreamReader;

use super::endpoint::refusal;
use crate::cli::exit::Exit;
use crate::json::{Raw, Writer};
use crate::mcp::http::{Endpoint, headers};
use crate::mcp::{Line, Lines, MAX_MESSAGE_BYTES};
use crate::net::IfStale;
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
        let request = json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        let body = Writer::build(|out| out.value(&Raw::of(&request))).into_rope();
        let extra = extra_headers.iter().map(|(name, value)| (HeaderName::from_static(name), headers::encode(value))).collect();
        let response = daemon.send(Method::POST, &daemon.url, &extra, &body, IfStale::Fail).await;
        let response = response.map_err(|error| Exit::NotRunning.because(format!("toolmux {error}")))?;
        let response = match response.status().is_success() {
            true => response,
            false => {
                let (code, message) = refusal(response).await;
                Err(Exit::for_code(&code).because(message))?
            }
        };
        if let Some(names) = response.headers().get("x-toolmux-unavailable") {
            yield Piece::Unavailable(percent_decode(names.as_bytes()).decode_utf8_lossy().into());
        }
        let chunks = pin!(stream::unfold(response.into_body(), async |mut body| {
            Some((std::io::Result::Ok(body.next_chunk().await.ok()??), body))
        }));
        // By lines, because steps and waits come as comments, which a reader of events skips.
        let (mut lines, mut has_begun) = (Lines::new(StreamReader::new(chunks), MAX_MESSAGE_BYTES), false);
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

fn read_chunk(chunk: &str, has_begun: &mut bool) -> Result<Vec<Piece>> {
    let chunk: Value = serde_json::from_str(chunk).unwrap_or_default();
    if let Some(message) = chunk["error"]["message"].as_str() {
        let code = chunk["error"]["code"].as_str().unwrap_or_default();
        return Err(Exit::for_code(code).because(message));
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
