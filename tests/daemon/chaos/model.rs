//! A model that follows each chat's plan, checks what it is sent, and fails now and then.

use std::sync::{Arc, Mutex};
use std::{future::pending, io};

use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use fastrand::Rng;

use super::Tally;
use super::plan::{Plan, marks};
use crate::properties::wire::Speech;
use crate::support::*;

pub const FOLLOW_UP: &str = "And what else?";

pub fn start(seed: u64, tally: Arc<Tally>) -> String {
    let dice = Arc::new(Mutex::new(Rng::with_seed(seed)));
    let answer = move |uri: Uri, body: String| async move {
        let dice = dice.lock().unwrap().fork();
        match marks(&body).next() {
            Some(number) => reply(&Plan::new(seed, number), &body, dice, &tally).await,
            None => (StatusCode::NOT_FOUND, uri.to_string()).into_response(),
        }
    };
    serve_http(|_| axum::Router::new().fallback(answer)) + "/v1"
}

async fn reply(plan: &Plan, body: &str, mut dice: Rng, tally: &Tally) -> Response {
    let request: Value = serde_json::from_str(body).unwrap();
    let speech = speak(plan, body, &request).unwrap_or_else(|fault| {
        tally.fault(format!("{}: {fault}: {body:.2000}", plan.mark));
        Speech::default()
    });
    let (kind, reply) = match request["stream"] == true {
        true => ("text/event-stream", speech.stream(plan.dialect).into_bytes()),
        false => ("application/json", speech.whole(plan.dialect).to_string().into_bytes()),
    };
    let body = match dice.u16(..2000) {
        0 => {
            tally.count("upstream: silent");
            pending().await
        }
        1..20 => {
            tally.count("upstream: refused");
            let status = dice.choice([429, 500, 503]).unwrap();
            let error = json!({"error": {"message": "The model is busy.", "code": "busy"}});
            return (StatusCode::from_u16(status).unwrap(), error.to_string()).into_response();
        }
        20..60 => {
            tally.count("upstream: cut");
            let (start, is_reset) = (reply[..dice.usize(..reply.len())].to_vec(), dice.bool());
            Body::from_stream(async_stream::stream! {
                yield Ok(start);
                // Lets the start leave before the connection breaks.
                tokio::task::yield_now().await;
                if is_reset {
                    yield Err(io::Error::other("cut"));
                }
            })
        }
        _ => reply.into(),
    };
    ([("content-type", kind)], body).into_response()
}

fn speak(plan: &Plan, body: &str, request: &Value) -> Result<Speech, &'static str> {
    if marks(body).any(|number| format!("~{number}~") != plan.mark) {
        return Err("the model was sent another chat's data");
    }
    let results = plan.dialect.results(request);
    let outcome = |(step, result): (usize, &String)| match result {
        _ if result.starts_with(&format!("did {}{step};", plan.mark)) => Ok("done"),
        _ if result.starts_with("Error: ") && result.len() > 20 => Ok("failed"),
        _ => Err("a result is neither its call's nor an error"),
    };
    let outcomes = results.iter().enumerate().map(outcome).collect::<Result<Vec<_>, _>>()?;
    if body.contains(FOLLOW_UP) {
        return Ok(Speech::saying(&plan.answer(&outcomes)));
    }
    let mut unaccounted = results.len();
    for calls in &plan.rounds {
        if unaccounted == 0 {
            return Ok(Speech { calls: calls.clone(), ..Speech::default() });
        }
        unaccounted = unaccounted.checked_sub(calls.len()).ok_or("a call has no result")?;
    }
    (unaccounted == 0).then(|| Speech::saying(&plan.answer(&outcomes))).ok_or("too many results")
}
