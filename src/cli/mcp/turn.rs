//! One question to the daemon, which goes on in the background while it waits for approval.

use std::{pin::pin, sync::Arc};

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::settings::Settings;
use crate::cli::client::reply::{self, Piece};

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
    pub fn start(settings: Arc<Settings>, thread: &str, earlier: &[Value], question: &str) -> Self {
        let question = json!({"role": "user", "content": question});
        let messages: Vec<_> = earlier.iter().chain([&question]).cloned().collect();
        let thread = thread.to_owned();
        let (report, progress) = watch::channel(Progress::default());
        let reading = tokio::spawn(async move {
            let headers = [("x-toolmux-chat-id", &*thread), ("x-toolmux-patient", "1")];
            let Settings { daemon, model, .. } = &*settings;
            let mut pieces = pin!(reply::pieces(daemon, model, &messages, &headers));
            let end = loop {
                match pieces.try_next().await {
                    Ok(Some(piece)) => report.send_modify(|progress| progress.take(piece)),
                    end => break end.map(drop).map_err(|error| error.to_string()),
                }
            };
            report.send_modify(|progress| progress.end = Some(end));
        });
        Self { question, progress, _reading: AbortOnDropHandle::new(reading) }
    }
}

impl Progress {
    fn take(&mut self, piece: Piece) {
        match piece {
            Piece::Begun(id) => self.id = id,
            Piece::Text(text) => self.text += &text,
            Piece::Usage(usage) => self.usage = usage,
            Piece::Waiting(notice) => self.waiting = Some(notice),
            Piece::NoLongerWaiting => self.waiting = None,
            Piece::Unavailable(_) | Piece::Reasoning(_) | Piece::Step(_) | Piece::Finished(_) => {}
        }
    }
}
