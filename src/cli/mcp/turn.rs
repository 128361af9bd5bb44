//! One question to the daemon, which goes on in the background while it waits for approval.

use std::{pin::pin, sync::Arc};

use futures_util::stream;
use http::{HeaderMap, HeaderName, Method};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::refusal;
use crate::json::{Raw, Writer};
use crate::mcp::http::{Endpoint, headers};
use crate::mcp::{Line, Lines};
use crate::net::IfStale;
use crate::orchestrator::NO_LONGER_WAITING;
use crate::toolbox::WAITING;

const LONGEST_EVENT_BYTES: usize = 1 << 20;

/// Dropping it hangs up, which stops the run.
pub struct Turn {
    pub question: Value,
    pub progress: watch::Receiver<Progress>,
    _reading: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub id: String,
    pub text: String,
    pub usage: Value,
    /// The daemon's words on what it is waiting for.
    pub waiting: Option<String>,
    pub end: Option<Result<(), String>>,
}

impl Turn {
    pub fn start(
        daemon: Arc<Endpoint>,
        model: &str,
        thread: &str,
        earlier: &[Value],
        question: &str,
    ) -> Self {
        let question = json!({"role": "user", "content": question});
        let messages: Vec<_> = earlier.iter().chain([&question]).collect();
        let request = json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        let extra = [("x-toolmux-chat-id", thread), ("x-toolmux-patient", "1")]
            .map(|(name, value)| (HeaderName::from_static(name), headers::encode(value)));
        let (report, progress) = watch::channel(Progress::default());
        let reading = tokio::spawn(async move {
            let end = read(&daemon, &extra.into_iter().collect(), &request, &report).await;
            report.send_modify(|progress| progress.end = Some(end));
        });
        Self { question, progress, _reading: AbortOnDropHandle::new(reading) }
    }
}

async fn read(
    daemon: &Endpoint,
    extra: &HeaderMap,
    request: &Value,
    report: &watch::Sender<Progress>,
) -> Result<(), String> {
    let body = Writer::build(|out| out.value(&Raw::of(request))).into_rope();
    let response = daemon.send(Method::POST, &daemon.url, extra, &body, IfStale::Fail).await;
    let response = response.map_err(|error| format!("toolmux {error}"))?;
    if !response.status().is_success() {
        return Err(refusal(response).await.1);
    }
    let chunks = stream::unfold(response.into_body(), async |mut body| {
        Some((std::io::Result::Ok(body.next_chunk().await.ok()??), body))
    });
    // By lines, because the news of a wait comes as comments, which a reader of events skips.
    let chunks = pin!(chunks);
    let mut lines = Lines::new(StreamReader::new(chunks), LONGEST_EVENT_BYTES);
    while let Some(Line::Whole(line)) = lines.next().await {
        match String::from_utf8_lossy(&line).trim_end().split_once(": ") {
            Some(("data", "[DONE]")) => return Ok(()),
            Some(("data", chunk)) => {
                let chunk: Value = serde_json::from_str(chunk).unwrap_or_default();
                if let Some(message) = chunk["error"]["message"].as_str() {
                    return Err(message.into());
                }
                report.send_modify(|progress| progress.take(chunk));
            }
            Some(("", notice)) if notice.starts_with(WAITING) => {
                report.send_modify(|progress| progress.waiting = Some(notice.into()));
            }
            Some(("", NO_LONGER_WAITING)) => report.send_modify(|progress| progress.waiting = None),
            _ => {}
        }
    }
    Err("toolmux stopped before it had answered.".into())
}

impl Progress {
    fn take(&mut self, mut chunk: Value) {
        let delta = &chunk["choices"][0]["delta"];
        self.text.extend(["content", "refusal"].into_iter().filter_map(|key| delta[key].as_str()));
        self.id = chunk["id"].as_str().unwrap_or_default().into();
        if chunk["usage"].is_object() {
            self.usage = chunk["usage"].take();
        }
    }
}
