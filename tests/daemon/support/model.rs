//! A scripted upstream. It writes its own HTTP, so that it can also write it wrong.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};

use super::{Value, json, pluck};

#[derive(Clone)]
pub struct Model {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    requests: Vec<Request>,
    connections: usize,
    hang_ups: usize,
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

/// The answer to one request.
pub enum Step {
    /// A well-formed reply with this message, streamed or not as the request asks.
    Message(Value),
    /// A status, further header lines, and a body.
    Http(u16, &'static str, String),
    /// An event stream in these pieces.
    Stream(Vec<Vec<u8>>),
    /// An event stream that stays open, and sends whatever comes through the channel.
    Live(mpsc::Receiver<String>),
    /// Closes the connection without a word.
    HangUp,
}

pub fn say(text: &str) -> Step {
    Step::Message(json!({"content": text}))
}

/// A call as it stands in a message. A bare name is a tool of the server `s`.
pub fn call(id: &str, name: &str, arguments: &Value) -> Value {
    let name = name.strip_prefix('/').map_or_else(|| format!("mcp__s__{name}"), str::to_owned);
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

pub fn calls(made: &[(&str, Value)]) -> Step {
    let made = made
        .iter()
        .enumerate()
        .map(|(at, (name, arguments))| call(&format!("c{at}"), name, arguments));
    Step::Message(json!({"content": null, "tool_calls": made.collect::<Value>()}))
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

impl Step {
    pub fn json(status: u16, body: Value) -> Self {
        Self::Http(status, "", body.to_string())
    }

    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let data = events
            .into_iter()
            .map(|event| event.as_str().map_or_else(|| event.to_string(), str::to_owned));
        Self::Stream(data.map(|data| format!("data: {data}\n\n").into()).collect())
    }

    /// A whole chat stream of these deltas.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Self {
        let finish =
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]});
        Self::events(deltas.into_iter().map(delta).chain([finish, "[DONE]".into()]))
    }

    pub fn live() -> (mpsc::Sender<String>, Self) {
        let (sender, receiver) = mpsc::channel();
        (sender, Self::Live(receiver))
    }
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let server = model.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                server.state.lock().unwrap().connections += 1;
                std::thread::spawn(move || server.converse(stream));
            }
        });
        model
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().steps.extend(steps);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn request(&self, at: usize) -> Value {
        serde_json::from_str(&self.requests()[at].body).unwrap()
    }

    pub fn last(&self) -> Value {
        self.request(self.requests().len() - 1)
    }

    /// The contents of the tool messages in the last request.
    pub fn tool_results(&self) -> Vec<String> {
        let request = self.last();
        let results = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }

    pub fn offered(&self) -> Vec<Value> {
        pluck(&self.last()["tools"], "/function/name")
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// How many live streams the daemon has hung up on.
    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }

    fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        while let Some(request) = read_request(&mut reader) {
            let wants_stream = serde_json::from_str::<Value>(&request.body)
                .is_ok_and(|body| body["stream"] == true);
            let mut state = self.state.lock().unwrap();
            state.requests.push(request);
            let step = state
                .steps
                .pop_front()
                .unwrap_or(Step::json(418, json!({"error": "the script has ended"})));
            drop(state);
            match if let Step::Message(message) = step {
                well_formed(message, wants_stream)
            } else {
                step
            } {
                Step::Http(status, headers, body) => {
                    let head = format!(
                        "HTTP/1.1 {status} X\r\n{headers}content-type: application/json\r\n"
                    );
                    write!(stream, "{head}content-length: {}\r\n\r\n{body}", body.len())?;
                }
                Step::Stream(pieces) => write_stream(&mut stream, pieces.into_iter())?,
                Step::Live(pieces) => {
                    std::thread::spawn(move || {
                        write_stream(&mut stream, pieces.into_iter().map(Vec::from))
                    });
                    let _ = reader.fill_buf();
                    self.state.lock().unwrap().hang_ups += 1;
                    break;
                }
                Step::HangUp | Step::Message(_) => break,
            }
        }
        Ok(())
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = String::new();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut body).ok()?;
    Some(Request { path, headers, body })
}

fn write_stream(stream: &mut TcpStream, pieces: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
    stream.write_all(
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
    )?;
    for piece in pieces.filter(|piece| !piece.is_empty()).chain([Vec::new()]) {
        stream
            .write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), &piece, b"\r\n"].concat())?;
    }
    Ok(())
}

fn well_formed(mut message: Value, as_stream: bool) -> Step {
    message["role"] = "assistant".into();
    let finish_reason = if message["tool_calls"].is_array() { "tool_calls" } else { "stop" };
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12, "prompt_tokens_details": {"cached_tokens": 4}});
    if !as_stream {
        return Step::json(
            200,
            json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}),
        );
    }
    for (index, call) in message["tool_calls"].as_array_mut().into_iter().flatten().enumerate() {
        call["index"] = index.into();
    }
    let finish = json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]});
    Step::events([delta(message), finish, json!({"choices": [], "usage": usage}), "[DONE]".into()])
}
