//! A client of either API, which times out and retries as the OpenAI SDKs do.

use std::time::Duration;

use reqwest::blocking::Client as Http;

use super::model::FOLLOW_UP;
use super::plan::{Plan, marks};
use super::{Run, Tally};
use crate::support::*;

const RETRIES: u32 = 2;
const BACKOFF: Duration = Duration::from_millis(100);

pub struct Client<'a> {
    http: &'a Http,
    url: &'a str,
    tally: &'a Tally,
    key: &'a str,
    plan: Plan,
    speaks_responses: bool,
    is_streamed: bool,
    is_idempotent: bool,
}

enum Ending {
    Answer { id: Value, text: String },
    Error { code: String, may_retry: bool },
    HungUp { may_retry: bool },
}

impl<'a> Client<'a> {
    pub fn new(run: &'a Run, http: &'a Http, number: u64) -> Self {
        let (url, tally, mut plan) = (&run.daemon.url, &run.tally, Plan::new(run.seed, number));
        let dice = &mut plan.dice;
        let (key, speaks_responses) = (dice.choice(&run.keys).unwrap(), dice.bool());
        let (is_streamed, is_idempotent) = (dice.bool(), dice.u8(..5) == 0);
        Self { http, url, tally, key, plan, speaks_responses, is_streamed, is_idempotent }
    }

    /// Gives the writes that the answer says were done.
    pub fn chat(mut self) -> Result<Vec<String>, String> {
        let question = json!({"role": "user", "content": format!("Do {}.", self.plan.mark)});
        let ending = self.ask(vec![question.clone()], Value::Null)?;
        self.tally.count(&match &ending {
            Ending::Answer { .. } => "chat: answered".into(),
            Ending::Error { code, .. } => format!("chat: error {code}"),
            Ending::HungUp { .. } => "chat: left by its client".into(),
        });
        let Ending::Answer { id, text } = ending else { return Ok(Vec::new()) };
        let outcomes: Vec<_> =
            text.split(' ').filter(|word| ["done", "failed"].contains(word)).collect();
        if text != self.plan.answer(&outcomes) || outcomes.len() != self.plan.calls().count() {
            return Err(format!("a wrong answer: {text}"));
        }
        outcomes.iter().for_each(|outcome| self.tally.count(&format!("call: {outcome}")));
        if self.plan.dice.u8(..10) == 0 {
            self.follow_up(question, id, &text)?;
        }
        let done = self.plan.calls().zip(outcomes).filter(|(_, outcome)| *outcome == "done");
        let writes = done.filter(|(call, _)| call.name.ends_with("write"));
        Ok(writes.map(|(call, _)| call.arguments["deed"].as_str().unwrap().to_owned()).collect())
    }

    /// The model gives the same answer again only if it gets the hidden results back.
    fn follow_up(&mut self, question: Value, id: Value, answer: &str) -> Result<(), String> {
        let next = json!({"role": "user", "content": FOLLOW_UP});
        let ending = match self.speaks_responses {
            true => self.ask(vec![next], id)?,
            false => self.ask(
                vec![question, json!({"role": "assistant", "content": answer}), next],
                Value::Null,
            )?,
        };
        self.tally.count(match ending {
            Ending::Answer { text, .. } if text == answer => "follow-up: remembered",
            Ending::Answer { text, .. } => return Err(format!("{answer:?} became {text:?}")),
            _ => "follow-up: error or left",
        });
        Ok(())
    }

    fn ask(&mut self, messages: Vec<Value>, previous: Value) -> Result<Ending, String> {
        let mut body = json!({"model": self.plan.dialect.model(), "stream": self.is_streamed});
        body[if self.speaks_responses { "input" } else { "messages" }] = messages.into();
        if !previous.is_null() {
            body["previous_response_id"] = previous;
        }
        let (idempotency_key, mut retries) = (self.plan.dice.u64(..), 0);
        loop {
            match self.attempt(&body, idempotency_key, retries)? {
                Ending::Error { may_retry: true, .. } | Ending::HungUp { may_retry: true }
                    if retries < RETRIES => {}
                ending => return Ok(ending),
            }
            self.tally.count("client: retried");
            std::thread::park_timeout(BACKOFF);
            retries += 1;
        }
    }

    fn attempt(&mut self, body: &Value, key: u64, retries: u32) -> Result<Ending, String> {
        let path = if self.speaks_responses { "/v1/responses" } else { "/v1/chat/completions" };
        let request = self.http.post([self.url, path].concat()).bearer_auth(self.key).json(body);
        let request = match self.is_idempotent {
            true => request.header("idempotency-key", key),
            false => request.header("x-stainless-retry-count", retries),
        };
        let dice = &mut self.plan.dice;
        let hurry = (dice.u8(..10) == 0).then(|| Duration::from_millis(1 << dice.u8(..9)));
        let hang_up = |error: reqwest::Error, may_retry| match error.is_timeout() && hurry.is_some()
        {
            true => {
                self.tally.count("client: hung up");
                Ok(Ending::HungUp { may_retry })
            }
            false => Err(format!("the request hung or broke: {error:?}")),
        };
        let response = match request.timeout(hurry.unwrap_or(2 * PATIENCE)).send() {
            Ok(response) => response,
            Err(error) => return hang_up(error, true),
        };
        let status = response.status().as_u16();
        let is_barred = response.headers().get("x-should-retry").is_some_and(|it| it == "false");
        match response.text() {
            Ok(text) => {
                self.read(status, &text, is_barred).ok_or(format!("{status}: {text:.2000}"))
            }
            // An SDK does not retry a stream that has begun.
            Err(error) => hang_up(error, !self.is_streamed || self.is_idempotent),
        }
    }

    /// `None` for what is neither an answer nor a clear error, or holds another chat's mark.
    fn read(&self, status: u16, body: &str, is_barred: bool) -> Option<Ending> {
        marks(body).all(|number| format!("~{number}~") == self.plan.mark).then_some(())?;
        let is_stream = self.is_streamed && status == 200;
        let events = body.lines().filter_map(|line| line.strip_prefix("data: "));
        let events: Vec<Value> = match is_stream {
            true => events
                .filter(|data| *data != "[DONE]")
                .map(|data| data.parse().ok())
                .collect::<Option<_>>()?,
            false => vec![body.parse().ok()?],
        };
        let last = events.last().map(|last| last.get("response").unwrap_or(last))?;
        if let Some(message) = last["error"]["message"].as_str() {
            let code = last["error"]["code"].as_str().filter(|_| message.len() > 10)?;
            let is_expected = status == 429 || status >= 500 || is_stream;
            return is_expected
                .then(|| Ending::Error { code: code.into(), may_retry: !is_stream && !is_barred });
        }
        let choice = &last["choices"][0];
        (status == 200 && (last["status"] == "completed" || choice["finish_reason"] == "stop"))
            .then_some(())?;
        let pieces = match (self.speaks_responses, is_stream) {
            (false, false) => vec![choice["message"]["content"].clone()],
            (false, true) => pluck(&json!(events), "/choices/0/delta/content"),
            (true, false) => pluck(&last["output"], "/content/0/text"),
            (true, true) => {
                let deltas =
                    events.iter().filter(|event| event["type"] == "response.output_text.delta");
                deltas.map(|event| event["delta"].clone()).collect()
            }
        };
        let text = pieces.iter().filter_map(Value::as_str).collect();
        Some(Ending::Answer { id: last["id"].clone(), text })
    }
}
