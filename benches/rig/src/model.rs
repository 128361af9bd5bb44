//! A scripted OpenAI-compatible upstream. The last user message chooses the answer:
//!
//! - `plain`: the text `plain answer`.
//! - `tokens N`: the chunks `t0 `, `t1 `, ..., one SSE event and one socket write each.
//! - `call K BYTES`: K parallel calls to the offered tool whose name ends in `echo`. Once the last
//!   message is a tool result: `done tools=T history=H results=R.`, where T tools were offered
//!   (`toolmux_*` aside), H messages came before the command and R tool messages hold the whole echo.
//!   Offered only an index of tools, it calls `mcp__rig__echo`. After BYTES, `rounds=N` repeats the
//!   calls N times, and `seed=S` asks for varied text. R is `cut` if toolmux has cut the results.
//! - `hold`: a chunk every 5 s, for minutes.
//! - `drip K BYTES`: the same, but the answer is ten chunks, `t0 ` to `t9 `, 50 ms apart.
//!
//! Anything else is a 400, so a gateway that drops the tools cannot pass for a fast one.

use crate::{Result, anthropic, responses, tools};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::task::{Context, Poll};
use std::{collections::VecDeque, convert::Infallible, ops::Range, pin::Pin};
use std::{task::ready, time::Duration};
use tokio::{net::TcpSocket, time::Sleep};

const MODELS: &str =
    r#"{"object":"list","data":[{"id":"rig","object":"model","created":1,"owned_by":"rig"}]}"#;
const READ_RESULT: &str = "toolmux_read_result";
const DRIP: Duration = Duration::from_millis(50);
const HOLD: Duration = Duration::from_secs(5);
const ENVELOPE: &str = r#""id":"chatcmpl-rig","created":1700000000,"model":"rig""#;
const USAGE: &str = r#""usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15}"#;

pub async fn serve(port: u16) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let listener = socket.listen(4096)?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let builder = http1::Builder::new();
        tokio::spawn(builder.serve_connection(TokioIo::new(socket), service_fn(route)));
    }
}

async fn route(request: Request<Incoming>) -> Result<Response<Frames>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    Ok(match head.uri.path() {
        "/v1/models" | "/health" => whole(200, MODELS.into()),
        "/v1/chat/completions" => complete(&body).unwrap_or_else(|e| error(400, &e.to_string())),
        "/v1/responses" => responses::create(&body).unwrap_or_else(|e| error(400, &e.to_string())),
        "/v1/messages" => anthropic::create(&body).unwrap_or_else(|e| error(400, &e.to_string())),
        _ => error(404, "no such route"),
    })
}

/// Only what the script needs; message contents and schemas are skipped, not built.
/// The aliases are the Responses API's names.
#[derive(Deserialize)]
pub struct Chat<'a> {
    #[serde(borrow, alias = "input")]
    messages: Vec<Message<'a>>,
    tools: Option<Vec<Tool>>,
    pub stream: Option<bool>,
    stream_options: Option<Value>,
}

impl Chat<'_> {
    fn offered(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().flatten().filter_map(Tool::name)
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    role: Option<&'a str>,
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    #[serde(alias = "output")]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tool {
    function: Option<Box<Tool>>,
    name: Option<String>,
}

impl Tool {
    fn name(&self) -> Option<&str> {
        self.function.as_deref().unwrap_or(self).name.as_deref()
    }
}

impl Message<'_> {
    fn is_result(&self) -> bool {
        self.role == Some("tool")
            || self.kind == Some("function_call_output")
            || self.raw().starts_with(r#"[{"type":"tool_result""#)
    }

    fn raw(&self) -> &str {
        self.content.map_or("\"\"", RawValue::get)
    }

    /// The content, whether it is a string or a list of text parts.
    fn text(&self) -> Result<String> {
        Ok(match serde_json::from_str(self.raw())? {
            Value::Array(parts) => parts.iter().filter_map(|p| p["text"].as_str()).collect(),
            other => other.as_str().unwrap_or_default().into(),
        })
    }
}

pub enum Answer {
    /// Chunks of text that need no JSON escaping, and the time between them.
    Text(Vec<String>, Duration),
    Calls(Vec<Value>),
}

pub fn script(chat: &Chat) -> Result<Answer> {
    let user = chat.messages.iter().rposition(|m| m.role == Some("user") && !m.is_result());
    let history = user.ok_or("no user message")?;
    let command = chat.messages[history].text()?;
    let results: Vec<_> = chat.messages[history..].iter().filter(|m| m.is_result()).collect();
    let tokens = |n: u16| (0..n).map(|i| format!("t{i} ")).collect();
    Ok(match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["plain"] => Answer::Text(vec!["plain answer".into()], Duration::ZERO),
        ["tokens", n] => Answer::Text(tokens(n.parse()?), Duration::ZERO),
        ["hold"] => Answer::Text(tokens(100), HOLD),
        ["drip", _, _] if !results.is_empty() => Answer::Text(tokens(10), DRIP),
        ["call" | "drip", k, bytes, ref options @ ..] => {
            let option = |name| options.iter().find_map(|o| o.strip_prefix(name)).map(str::parse);
            let (k, bytes): (u64, usize) = (k.parse()?, bytes.parse()?);
            let (rounds, seed) =
                (option("rounds=").unwrap_or(Ok(1))?, option("seed=").transpose()?);
            let done = results.len() as u64;
            if done < k * rounds {
                return calls(chat, done..done + k, bytes, seed);
            }
            let whole = results.iter().filter(|m| tools::holds_echo(m.raw(), bytes, seed)).count();
            let is_cut = whole == 0 && results.iter().any(|m| m.raw().contains(READ_RESULT));
            let results = if is_cut { "cut".into() } else { whole.to_string() };
            let tools = chat.offered().filter(|n| !n.starts_with("toolmux_")).count();
            let text = format!("done tools={tools} history={history} results={results}.");
            Answer::Text(vec![text], Duration::ZERO)
        }
        _ => return Err("expected `plain`, `tokens N`, `call K BYTES` or `drip K BYTES`".into()),
    })
}

fn calls(chat: &Chat, ids: Range<u64>, bytes: usize, seed: Option<u64>) -> Result<Answer> {
    let name = chat.offered().find(|n| n.ends_with("echo") || *n == "toolmux_call_tool");
    let name = name.ok_or("no echo tool offered")?;
    let name = if name.ends_with("echo") { name } else { "mcp__rig__echo" };
    let arguments = match seed {
        Some(seed) => json!({"bytes": bytes, "seed": seed}),
        None => json!({"bytes": bytes}),
    };
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let call = |i| json!({"id": format!("call_{i}"), "type": "function", "function": function});
    Ok(Answer::Calls(ids.map(call).collect()))
}

fn complete(body: &[u8]) -> Result<Response<Frames>> {
    let chat: Chat = serde_json::from_slice(body)?;
    let answer = script(&chat)?;
    if chat.stream == Some(true) {
        let with_usage = chat.stream_options.is_some_and(|o| o["include_usage"] == true);
        return Ok(stream(answer, with_usage));
    }
    let (message, finish) = match answer {
        Answer::Text(chunks, _) => {
            (json!({"role": "assistant", "content": chunks.concat()}), "stop")
        }
        Answer::Calls(calls) => {
            (json!({"role": "assistant", "content": null, "tool_calls": calls}), "tool_calls")
        }
    };
    let choice =
        format!(r#"{{"index":0,"message":{message},"logprobs":null,"finish_reason":"{finish}"}}"#);
    Ok(whole(
        200,
        format!(r#"{{{ENVELOPE},"object":"chat.completion","choices":[{choice}],{USAGE}}}"#),
    ))
}

fn stream(answer: Answer, with_usage: bool) -> Response<Frames> {
    let event = |fields: String| {
        Bytes::from(format!(
            "data: {{{ENVELOPE},\"object\":\"chat.completion.chunk\",{fields}}}\n\n"
        ))
    };
    let chunk = |delta: &str, finish: &str| {
        event(format!(r#""choices":[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]"#))
    };
    let mut events = VecDeque::from([chunk(r#"{"role":"assistant","content":""}"#, "null")]);
    let (finish, gap) = match answer {
        Answer::Text(chunks, gap) => {
            events.extend(chunks.iter().map(|c| chunk(&format!(r#"{{"content":"{c}"}}"#), "null")));
            ("\"stop\"", gap)
        }
        Answer::Calls(calls) => {
            for (index, mut call) in calls.into_iter().enumerate() {
                call["index"] = index.into();
                events.push_back(chunk(&json!({"tool_calls": [call]}).to_string(), "null"));
            }
            ("\"tool_calls\"", Duration::ZERO)
        }
    };
    events.push_back(chunk("{}", finish));
    events.extend(with_usage.then(|| event(format!(r#""choices":[],{USAGE}"#))));
    events.push_back("data: [DONE]\n\n".into());
    respond(200, "text/event-stream", events, gap)
}

fn error(status: u16, message: &str) -> Response<Frames> {
    let body = json!({"error": {"message": message, "type": "invalid_request_error"}});
    whole(status, body.to_string())
}

pub fn whole(status: u16, json: String) -> Response<Frames> {
    respond(status, "application/json", [json.into()].into(), Duration::ZERO)
}

pub fn respond(
    status: u16,
    content_type: &str,
    queue: VecDeque<Bytes>,
    gap: Duration,
) -> Response<Frames> {
    let head = Response::builder().status(status).header("content-type", content_type);
    head.body(Frames { queue, pause: false, gap, sleep: None })
        .expect("status and header are valid")
}

/// A body that pauses after every frame, which makes hyper write each one on its own.
pub struct Frames {
    queue: VecDeque<Bytes>,
    pause: bool,
    gap: Duration,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, Infallible>>> {
        if std::mem::take(&mut self.pause) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if let Some(sleep) = &mut self.sleep {
            ready!(sleep.as_mut().poll(cx));
        }
        self.sleep = (!self.gap.is_zero()).then(|| Box::pin(tokio::time::sleep(self.gap)));
        self.pause = true;
        Poll::Ready(self.queue.pop_front().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.queue.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        match self.queue.len() {
            1 => SizeHint::with_exact(self.queue[0].len() as u64),
            _ => SizeHint::default(),
        }
    }
}
