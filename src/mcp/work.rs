//! A request that sets a server to work, with all that can happen before its result.
//!
//! A legacy server sends requests of its own in the middle of it. A modern one answers
//! `input_required`, and is asked again with the answers.

use std::pin::pin;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};

use super::message::{HEADER_MISMATCH, meta};
use super::peer::{Heard, Listener, OpenQuestion};
use super::{Asker, McpError, Question, Session, ToolResult};
use crate::json::{Object, Raw, Writer};

/// How often a modern server may ask for the same request again.
const MOST_REPEATS: usize = 10;
/// A server that sends progress faster than it is read loses some.
const INBOX: usize = 256;

pub struct Work {
    pub method: &'static str,
    pub params: Object,
    /// The `Mcp-Param-*` that a modern server wants over HTTP.
    pub headers: Vec<(String, String)>,
}

impl Session {
    pub async fn work(&self, work: &Work, asker: &dyn Asker) -> Result<ToolResult, McpError> {
        let unusable = |why: &str| Err(McpError::Unusable(why.into()));
        let mut params = work.params.clone();
        for repeat in 0..=MOST_REPEATS {
            let result = match self.exchange(work, params.clone(), asker).await {
                Err(McpError::NotSent) if repeat > 0 => {
                    return unusable("stopped in the middle of the call");
                }
                // The schema that our headers came from is out of date.
                Err(McpError::Refused(error)) if error.code == HEADER_MISMATCH => {
                    self.peer().doubt_lists();
                    return Err(McpError::Refused(error));
                }
                Ok(raw) if !raw.is_object() => return unusable("sent a reply without a result"),
                reply => ToolResult::read(reply?, work.method),
            };
            match result.fields.read("resultType") {
                None | Some("complete") => return Ok(result),
                Some("input_required") => {}
                Some(_) => return unusable("sent a result of an unknown type"),
            }
            let asked = result.fields.object("inputRequests").unwrap_or_default();
            let questions: Vec<_> =
                asked.iter().map(|(key, request)| (key, question(request))).collect();
            let traits = asker.traits();
            if traits.is_modern && questions.iter().all(|(_, question)| traits.can_answer(question))
            {
                return Ok(result);
            }
            let answers = questions
                .into_iter()
                .map(async |(key, question)| asker.ask(question).await.map(|answer| (key, answer)));
            let answers = try_join_all(answers).await.map_err(|error| {
                McpError::Unusable(format!(
                    "asked a question that got no answer: {}",
                    error.message
                ))
            })?;
            params.take("requestState");
            params.take("inputResponses");
            if !answers.is_empty() {
                params.push(
                    "inputResponses",
                    Writer::raw_object(|out| {
                        answers.iter().for_each(|(key, answer)| out.field(key, answer))
                    }),
                );
            }
            if let Some(state) = result.fields.get("requestState") {
                params.push("requestState", state.clone());
            }
        }
        unusable("kept asking for the call to be repeated")
    }

    async fn exchange(
        &self,
        work: &Work,
        mut params: Object,
        asker: &dyn Asker,
    ) -> Result<Raw, McpError> {
        let (traits, (inbox, mut heard)) = (asker.traits(), mpsc::channel(INBOX));
        let with_meta = |id: u64| {
            let mut meta = self.meta(&traits.capabilities);
            if let Some(level) = traits.log_level.as_ref().filter(|_| self.is_modern()) {
                meta.push(meta::LOG_LEVEL, level.clone());
            }
            // The client's own token could be another client's too.
            if traits.wants_progress {
                meta.push("progressToken", Raw::of(&id));
            }
            if !meta.is_empty() {
                params.push("_meta", meta.into_raw());
            }
            params
        };
        let listener = Listener { client: traits.id, presence: traits.presence.clone(), inbox };
        // Declared first, so that the call has left the peer by when its questions are dropped.
        let mut answering = FuturesUnordered::new();
        // Dropping a sender withdraws its question.
        let mut wanted: Vec<(Raw, oneshot::Sender<()>)> = Vec::new();
        let mut reply =
            pin!(self.peer().call(work.method, with_meta, work.headers.clone(), listener));
        loop {
            tokio::select! {
                biased;
                Some(heard) = heard.recv() => match heard {
                    Heard::Note { method, params } => asker.note(&method, params),
                    Heard::Question { id, question } => {
                        let (sender, withdrawn) = oneshot::channel();
                        wanted.retain(|(_, sender)| !sender.is_closed());
                        wanted.push((id.clone(), sender));
                        let open = OpenQuestion::new(self.peer(), id, &question);
                        answering.push(async move {
                            tokio::select! {
                                answer = asker.ask(question) => open.answer(answer),
                                _ = withdrawn => open.withdraw(),
                            }
                        });
                    }
                    Heard::Withdrawn { id } => wanted.retain(|(asked, _)| *asked != id),
                },
                outcome = &mut reply => return outcome,
                Some(()) = answering.next() => {}
            }
        }
    }
}

fn question(request: &Raw) -> Question {
    let request = request.object().unwrap_or_default();
    Question {
        method: request.read("method").unwrap_or_default(),
        params: request.object("params").unwrap_or_default(),
        is_for_this_call: true,
    }
}
