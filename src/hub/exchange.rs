//! One request from start to reply, with what the server says and asks on the way.
//!
//! An older client is asked on the request's stream. A modern one gets `input_required`, and the
//! call is parked, still open at its server, until the client repeats it with the answer.

use std::{future::pending, pin::pin, sync::Arc};

use async_stream::stream;
use futures_util::Stream;
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::{Hub, Visit};
use crate::config::random_token;
use crate::json::{Object, Raw};
use crate::mcp::http::headers::name_in;
use crate::mcp::message::{INTERNAL_ERROR, INVALID_PARAMS, Message, Outcome, meta};
use crate::mcp::{Asker, ClientTraits, Presence, Question, RpcError};
use crate::store::Stamp;

pub const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// A client that reads slower than its server reports loses some progress.
const BACKLOG: usize = 512;
/// Tells our `requestState` from a server's own.
const STATE_PREFIX: &str = "toolmux:";
const ANSWER_KEY: &str = "input";

/// The server's way to the client.
pub(super) struct Line {
    traits: ClientTraits,
    said: mpsc::Sender<Said>,
}

enum Said {
    Note(String, Object),
    Question(Question, oneshot::Sender<Outcome>),
}

struct Job {
    work: BoxFuture<'static, Outcome>,
    said: mpsc::Receiver<Said>,
    presence: Arc<Presence>,
}

pub(super) struct Parked {
    job: Job,
    question: Question,
    answer: oneshot::Sender<Outcome>,
}

impl Asker for Line {
    fn traits(&self) -> &ClientTraits {
        &self.traits
    }

    fn note(&self, method: &str, params: Object) {
        let _ = self.said.try_send(Said::Note(method.into(), params));
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Outcome> {
        Box::pin(async move {
            let (answer, answered) = oneshot::channel();
            let _ = self.said.send(Said::Question(question, answer)).await;
            answered.await.unwrap_or(Err(RpcError::new(INTERNAL_ERROR, "The client went away.")))
        })
    }
}

impl Hub {
    pub(super) fn exchange(
        self: Arc<Self>,
        visit: Arc<Visit>,
        id: Raw,
        method: String,
        mut params: Object,
    ) -> impl Stream<Item = Message> {
        let meta = params.take("_meta").and_then(|meta| meta.object()).unwrap_or_default();
        let presence = Presence::new(&visit.caller.id);
        let traits = traits(&visit, &meta, Some(presence.clone()));
        // Now, because the cancellation can come before the stream is first read.
        let cancellation = visit.session.as_ref().map(|session| session.begin(&id));
        let cancelled = async move {
            match cancellation {
                Some(cancellation) => drop(cancellation.await),
                None => pending().await,
            }
        };
        stream! {
            let (mut cancelled, log_level) = (pin!(cancelled), traits.log_level.clone());
            let subject = name_in(&method, &params).unwrap_or_default();
            let key = |state: &str| format!("{state} {} {method} {subject}", visit.caller.id);
            let state = params.read::<String>("requestState").filter(|state| state.starts_with(STATE_PREFIX));
            let mut job = match state.map(|state| (self.parked.take(&key(&state)), state)) {
                None => {
                    let (sender, said) = mpsc::channel(BACKLOG);
                    let work = self.clone().answer(visit.clone(), method.clone(), params, Line { traits, said: sender });
                    Job { work: Box::pin(work), said, presence }
                }
                Some((Some(parked), state)) => {
                    let Some(given) = params.object("inputResponses").and_then(|mut given| given.take(ANSWER_KEY)) else {
                        let outcome = Ok(input_required(&parked.question, &state));
                        self.parked.put(key(&state), parked);
                        yield Message::Reply { id, outcome };
                        return;
                    };
                    let _ = parked.answer.send(Ok(given));
                    parked.job.presence.set_away(false);
                    parked.job
                }
                Some((None, _)) => {
                    let message = "This `requestState` is unknown, used or expired. Make the call afresh.";
                    yield Message::Reply { id, outcome: Err(RpcError::new(INVALID_PARAMS, message)) };
                    return;
                }
            };
            let mut outcome = None;
            loop {
                // What was said before the result is passed on before it.
                let said = tokio::select! {
                    biased;
                    () = &mut cancelled => return,
                    Some(said) = job.said.recv() => said,
                    done = &mut job.work, if outcome.is_none() => {
                        outcome = Some(done);
                        if job.said.is_empty() { break } else { continue }
                    }
                };
                match (said, &visit.session) {
                    (Said::Note(method, params), _) => {
                        if let Some(note) = wanted_note(method, params, &meta, &log_level, visit.session.is_some()) {
                            yield note;
                        }
                    }
                    (Said::Question(..), _) if outcome.is_some() => {}
                    (Said::Question(Question { method, params, .. }, answer), Some(session)) => {
                        yield Message::Request { id: session.expect(answer), method, params };
                    }
                    (Said::Question(question, answer), None) => {
                        let state = format!("{STATE_PREFIX}{}", random_token());
                        outcome = Some(Ok(input_required(&question, &state)));
                        job.presence.set_away(true);
                        self.parked.put(key(&state), Parked { job, question, answer });
                        break;
                    }
                }
                if outcome.is_some() && job.said.is_empty() {
                    break;
                }
            }
            if let Some(outcome) = outcome {
                yield Message::Reply { id, outcome };
            }
        }
    }
}

fn traits(visit: &Visit, meta: &Object, presence: Option<Arc<Presence>>) -> ClientTraits {
    let wants_progress = meta.get("progressToken").is_some();
    match &visit.session {
        Some(session) => {
            let state = session.state();
            ClientTraits {
                id: session.number,
                capabilities: state.capabilities.clone(),
                log_level: state.log_level.clone(),
                wants_progress,
                is_modern: false,
                presence,
            }
        }
        None => ClientTraits {
            id: Stamp::unique().0,
            capabilities: meta.object(meta::CAPABILITIES).unwrap_or_default(),
            log_level: meta.get(meta::LOG_LEVEL).cloned(),
            wants_progress,
            is_modern: true,
            presence,
        },
    }
}

/// Progress under the client's own token, and log messages from its level up.
fn wanted_note(
    method: String,
    mut params: Object,
    meta: &Object,
    log_level: &Option<Raw>,
    logs_by_default: bool,
) -> Option<Message> {
    let rank = |level: &Raw| LOG_LEVELS.iter().position(|known| level.parse().ok() == Some(*known));
    match (method.as_str(), log_level) {
        ("notifications/progress", _) => {
            params.set("progressToken", meta.get("progressToken")?.clone());
        }
        ("notifications/message", Some(least)) => {
            (params.get("level").and_then(rank) >= rank(least)).then_some(())?;
        }
        _ => logs_by_default.then_some(())?,
    }
    Some(Message::Notification { method, params })
}

fn input_required(Question { method, params, .. }: &Question, state: &str) -> Raw {
    Raw::of(&serde_json::json!({
        "resultType": "input_required",
        "inputRequests": {ANSWER_KEY: {"method": method, "params": params}},
        "requestState": state,
    }))
}
