//! Every way through the daemon: from each served API to each dialect, streamed and not.

use super::wire::{Dialect, Speech};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub serves_responses: bool,
    pub dialect: Dialect,
    pub is_streamed: bool,
}

/// What a client has in hand at the end, whichever API it speaks.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    pub thought: String,
    /// The names and arguments of the calls that are left to it.
    pub calls: Vec<(Value, Value)>,
    pub tokens: Value,
    /// The finish reason, or the status.
    pub ending: Value,
    pub error: Option<String>,
}

/// With the test server as `s`. `more` goes into the entry of each upstream.
pub fn daemon(config: &str, more: &str) -> Daemon {
    let home = Home::empty();
    let (upstreams, server) = (Dialect::upstreams(&home.model.url(), more), server("s", &[]));
    home.configure(&format!("features.auto_approve_tools = true\n{upstreams}{config}{server}"));
    home.serve()
}

impl Way {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::streamed().flat_map(|way| [way.plain(), way])
    }

    pub fn streamed() -> impl Iterator<Item = Self> {
        Dialect::ALL.into_iter().flat_map(|dialect| {
            [false, true].map(|serves_responses| Self {
                serves_responses,
                dialect,
                is_streamed: true,
            })
        })
    }

    pub fn plain(self) -> Self {
        Self { is_streamed: false, ..self }
    }

    pub fn hear(self, daemon: &Daemon, rounds: &[Speech]) -> Answer {
        self.ask(daemon, rounds.iter().map(|round| self.step(round)))
    }

    pub fn step(self, speech: &Speech) -> Step {
        speech.step(self.dialect, self.is_streamed)
    }

    /// The client has a tool of its own, `f`.
    pub fn request(self) -> (&'static str, Value) {
        let (model, stream) = (self.dialect.model(), self.is_streamed);
        let messages = json!([{"role": "user", "content": "Go."}]);
        match self.serves_responses {
            true => (
                "/v1/responses",
                json!({"model": model, "stream": stream, "input": messages, "tools": [{"type": "function", "name": "f"}]}),
            ),
            false => (
                "/v1/chat/completions",
                json!({"model": model, "stream": stream, "messages": messages,
                "tools": [{"type": "function", "function": {"name": "f"}}], "stream_options": {"include_usage": true}}),
            ),
        }
    }

    pub fn ask(self, daemon: &Daemon, steps: impl IntoIterator<Item = Step>) -> Answer {
        daemon.model.script(steps);
        let (path, mut request) = self.request();
        // Else it would resume the run before, if that has failed.
        request["prompt_cache_key"] = daemon.model.requests().len().to_string().into();
        match self.serves_responses {
            true => from_response(&daemon.posting(path, request).send().unwrap().text().unwrap()),
            false => from_completion(&daemon.post(path, request)),
        }
    }
}

fn joined(texts: impl IntoIterator<Item = Value>) -> String {
    texts.into_iter().filter_map(|text| text.as_str().map(str::to_owned)).collect()
}

fn from_completion(reply: &Reply) -> Answer {
    let of_calls = |pointer| pluck(&reply.message()["tool_calls"], pointer).into_iter();
    Answer {
        text: reply.text().into(),
        thought: joined([reply.message()["reasoning_content"].clone()]),
        calls: of_calls("/function/name").zip(of_calls("/function/arguments")).collect(),
        tokens: reply.json["usage"]["total_tokens"].clone(),
        ending: reply.finish_reason().clone(),
        error: reply.json["error"]["message"].as_str().map(str::to_owned),
    }
}

/// Also checks that a stream's deltas add up to the response at its end.
fn from_response(body: &str) -> Answer {
    let events = body.lines().filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<Value> = events.map(|data| data.parse().unwrap()).collect();
    let response =
        events.last().map_or_else(|| body.parse().unwrap(), |last| last["response"].clone());
    let items = |kind| {
        response["output"].as_array().into_iter().flatten().filter(move |item| item["type"] == kind)
    };
    let said = |kind| {
        joined(items(kind).flat_map(|item| {
            [pluck(&item["summary"], "/text"), pluck(&item["content"], "/text")].concat()
        }))
    };
    let answer = Answer {
        text: said("message"),
        thought: said("reasoning"),
        calls: items("function_call")
            .map(|call| (call["name"].clone(), call["arguments"].clone()))
            .collect(),
        tokens: response["usage"]["total_tokens"].clone(),
        ending: response["status"].clone(),
        error: response["error"]["message"].as_str().map(str::to_owned),
    };
    if !events.is_empty() && answer.error.is_none() {
        let deltas = events.iter().filter(|event| event["type"] == "response.output_text.delta");
        assert_eq!(joined(deltas.map(|event| event["delta"].clone())), answer.text);
    }
    answer
}
