//! A reply from the daemon, read as a strict client would read it.

use reqwest::{blocking::RequestBuilder, header::HeaderMap};

use super::{Value, json};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// For a stream, the completion that its chunks add up to.
    pub json: Value,
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().unwrap();
        let is_stream = headers.get("content-type").is_some_and(|kind| kind == "text/event-stream");
        let json = if is_stream {
            accumulate(&body)
        } else {
            serde_json::from_str(&body).unwrap_or_default()
        };
        Self { status, headers, body, json }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(
            self.status == 200 && !self.json["error"].is_object(),
            "{}: {}",
            self.status,
            self.body
        );
        self
    }

    /// The message of an OpenAI error object with this status and code.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> &str {
        assert_eq!(
            (self.status, self.json["error"]["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.body
        );
        assert!(self.json["error"]["type"].is_string());
        self.json["error"]["message"].as_str().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn message(&self) -> &Value {
        &self.json["choices"][0]["message"]
    }

    /// The answer of a chat, or the first text of a tool's result.
    pub fn text(&self) -> &str {
        self.message()["content"]
            .as_str()
            .or(self.json["content"][0]["text"].as_str())
            .unwrap_or_default()
    }

    pub fn finish_reason(&self) -> &Value {
        &self.json["choices"][0]["finish_reason"]
    }
}

/// Joins chunks as the SDKs do, and checks all that they rely on.
fn accumulate(stream: &str) -> Value {
    let lines = stream.lines().filter(|line| !line.is_empty() && !line.starts_with(':'));
    let mut events: Vec<_> = lines.map(|line| line.strip_prefix("data: ").expect(line)).collect();
    assert_eq!(events.pop(), Some("[DONE]"));
    let mut whole = json!({"choices": [{"message": {}}]});
    for event in events {
        assert!(event.len() < 128 * 1024, "an event of {} bytes", event.len());
        assert!(
            whole["usage"].is_null() && whole["error"].is_null(),
            "an event after the last: {event}"
        );
        let mut chunk: Value = serde_json::from_str(event).unwrap();
        assert!(chunk["error"].is_object() || chunk["object"] == "chat.completion.chunk");
        assert!(chunk["error"].is_object() || whole["id"].is_null() || whole["id"] == chunk["id"]);
        let mut choices = chunk.as_object_mut().unwrap().remove("choices").unwrap_or_default();
        if let Some(choice) = choices.get_mut(0) {
            assert!(
                whole["choices"][0]["finish_reason"].is_null(),
                "a choice after the finish: {event}"
            );
            whole["choices"][0]["finish_reason"] = choice["finish_reason"].take();
            append(&mut whole["choices"][0]["message"], choice["delta"].take());
        }
        whole.as_object_mut().unwrap().extend(chunk.as_object().unwrap().clone());
    }
    assert!(whole["error"].is_object() || whole["choices"][0]["finish_reason"].is_string());
    whole
}

fn append(whole: &mut Value, piece: Value) {
    match (whole, piece) {
        (Value::String(whole), Value::String(piece)) => whole.push_str(&piece),
        (Value::Object(whole), Value::Object(piece)) => {
            piece
                .into_iter()
                .for_each(|(key, piece)| append(whole.entry(key).or_insert(Value::Null), piece));
        }
        (Value::Array(whole), Value::Array(pieces)) => {
            for piece in pieces {
                let index = usize::try_from(piece["index"].as_u64().unwrap()).unwrap();
                assert!(index <= whole.len(), "indexes must count up from 0");
                whole.resize(whole.len().max(index + 1), Value::Null);
                append(&mut whole[index], piece);
            }
        }
        (whole, piece) => *whole = piece,
    }
}
