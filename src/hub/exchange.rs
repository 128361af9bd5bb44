//! One request from start to reply, with what the server says and asks on the way.
//!
//! An older client is asked on the request's stream. A modern one gets `input_required`, and the
//! call is parked, still open at its server, until the client repeats it with the answer.

use std::{future::pending, ops::ControlFlow, pin::pin, sync::Arc};

use async_stream::stream;
use futures_util::Stream;
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::line::{Interests, Line, Said, traits};
use super::{Hub, Visit, older};
use crate::config::random_token;
use crate::json::{Object, Raw};
use crate::mcp::http::headers::name_in;
use crate::mcp::message::{INVALID_PARAMS, Message, Outcome};
use crate::mcp::{Presence, Question, RpcError};

/// Tells our `requestState` from a server's own.
const STATE_PREFIX: &str = "toolmux:";
const ANSWER_KEY: &str = "input";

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
        let interests = Interests::new(&traits, &meta);
        let subject = name_in(&method, &params).unwrap_or_default();
        stream! {
            let mut cancelled = pin!(cancelled);
            let key = |state: &str| format!("{state} {} {method} {subject}", visit.caller.id);
            let state = params.read::<String>("requestState").filter(|state| state.starts_with(STATE_PREFIX));
            let mut job = match state.map(|state| self.unpark(key(&state), &state, &params)) {
                None => {
                    let (line, said) = Line::new(traits);
                    let work = Box::pin(self.clone().answer(visit.clone(), method.clone(), params, line));
                    Job { work, said, presence }
                }
                Some(ControlFlow::Continue(job)) => job,
                Some(ControlFlow::Break(outcome)) => {
                    yield Message::Reply { id, outcome };
                    return;
                }
            };
            let outcome = loop {
                let said = tokio::select! {
                    biased;
                    () = &mut cancelled => return,
                    Some(said) = job.said.recv() => said,
                    outcome = &mut job.work => {
                        // What was said before the result is passed on before it.
                        while let Ok(said) = job.said.try_recv() {
                            if let Said::Note(method, params) = said && let Some(note) = interests.filter(method, params) {
                                yield note;
                            }
                        }
                        break outcome;
                    }
                };
                match (said, &visit.session) {
                    (Said::Note(method, params), _) => if let Some(note) = interests.filter(method, params) {
                        yield note;
                    },
                    (Said::Question(Question { method, params, .. }, answer), Some(session)) => {
                        yield Message::Request { id: session.expect(answer), method, params: older::question(params) };
                    }
                    (Said::Question(question, answer), None) => {
                        let state = format!("{STATE_PREFIX}{}", random_token());
                        break self.park(key(&state), &state, Parked { job, question, answer });
                    }
                }
            };
            yield Message::Reply { id, outcome };
        }
    }

    /// Gives the reply that asks the client.
    fn park(&self, key: String, state: &str, parked: Parked) -> Outcome {
        let Question { method, params, .. } = &parked.question;
        let reply = Raw::of(&serde_json::json!({
            "resultType": "input_required",
            "inputRequests": {ANSWER_KEY: {"method": method, "params": params}},
            "requestState": state,
        }));
        parked.job.presence.set_away(true);
        self.parked.put(key, parked);
        Ok(reply)
    }

    /// Goes on with the job if `params` hold the answer that it waits for.
    fn unpark(&self, key: String, state: &str, params: &Object) -> ControlFlow<Outcome, Job> {
        let Some(parked) = self.parked.take(&key) else {
            let message = "This `requestState` is unknown, used or expired. Make the call afresh.";
            return ControlFlow::Break(Err(RpcError::new(INVALID_PARAMS, message)));
        };
        let Some(given) =
            params.object("inputResponses").and_then(|mut given| given.take(ANSWER_KEY))
        else {
            return ControlFlow::Break(self.park(key, state, parked));
        };
        let _ = parked.answer.send(Ok(given));
        parked.job.presence.set_away(false);
        ControlFlow::Continue(parked.job)
    }
}
