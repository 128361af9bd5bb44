//! A conversation, as a plain chat client keeps it: only what it has seen.

use reqwest::Method;

use super::{Daemon, KEY, Reply, Step, Value, calls, json, say};

#[derive(Clone)]
pub struct Chat {
    pub messages: Vec<Value>,
    pub key: String,
    pub headers: Vec<(&'static str, String)>,
    /// Further members of each request.
    pub options: Value,
}

impl Chat {
    pub fn new() -> Self {
        Self::with_key(KEY)
    }

    pub fn with_key(key: &str) -> Self {
        Self {
            messages: Vec::new(),
            key: key.into(),
            headers: Vec::new(),
            options: json!({"model": "m"}),
        }
    }

    /// Sends the messages as they stand.
    pub fn send(&self, daemon: &Daemon) -> Reply {
        let mut body = self.options.clone();
        body["messages"] = self.messages.clone().into();
        let request = daemon.keyless(Method::POST, "/v1/chat/completions").bearer_auth(&self.key);
        Reply::to(
            self.headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, value))
                .json(&body),
        )
    }

    /// One turn, in which the model does `steps`.
    pub fn turn(
        &mut self,
        daemon: &Daemon,
        question: &str,
        steps: impl IntoIterator<Item = Step>,
    ) -> Reply {
        daemon.model.script(steps);
        self.messages.push(json!({"role": "user", "content": question}));
        let reply = self.send(daemon).ok();
        let mut seen = reply.message().clone();
        seen.as_object_mut()
            .unwrap()
            .retain(|key, _| ["role", "content", "tool_calls"].contains(&key.as_str()));
        self.messages.push(seen);
        reply
    }

    /// A turn in which a tool returns `fact`, and the model's answer does not give it away.
    pub fn learn(&mut self, daemon: &Daemon, question: &str, fact: &str, answer: &str) {
        let result = json!({"result": {"content": [{"type": "text", "text": fact}]}});
        self.turn(daemon, question, [calls(&[("read", result)]), say(answer)]);
    }

    /// The tool results that the model would be given on the next turn.
    pub fn remembered(&self, daemon: &Daemon) -> Vec<String> {
        self.clone().turn(daemon, "And now?", [say("Well.")]);
        daemon.model.tool_results()
    }
}
