//! The least a gateway could do: the hops of a tool round, with bytes spliced instead of parsed.
//!
//! It is a yardstick, not a gateway. It knows the rig's own messages (one `echo` call; `messages`
//! last in the request), validates nothing and supervises nothing.

use crate::{Flags, Result, tools};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response, server, service::service_fn};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use std::{net::SocketAddr, process::Stdio};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex as Turn;

pub const FLAGS: &[&str] = &["--port", "--model-port", "--tools"];

type Sender = SendRequest<Full<Bytes>>;

pub async fn serve(flags: Flags) -> Result<()> {
    let model = ([127, 0, 0, 1], flags.required("--model-port")?).into();
    let hops = Arc::new(Hops::new(model, flags.optional("--tools")?.unwrap_or(0))?);
    let listener = TcpListener::bind(("127.0.0.1", flags.required("--port")?)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let hops = hops.clone();
        let service = service_fn(move |request| relay(hops.clone(), request));
        let builder = server::conn::http1::Builder::new();
        tokio::spawn(builder.serve_connection(TokioIo::new(socket), service));
    }
}

async fn relay(hops: Arc<Hops>, request: Request<Incoming>) -> Result<Response<Incoming>> {
    hops.answer(request.collect().await?.to_bytes()).await
}

pub async fn connect(address: SocketAddr) -> Result<Sender> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let (sender, driver) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(driver);
    Ok(sender)
}

pub struct Hops {
    model: SocketAddr,
    pool: Mutex<Vec<Sender>>,
    server: Option<Server>,
}

struct Server {
    /// `{"tools":[...],`, which replaces the request's opening brace.
    opening: String,
    stdin: Turn<ChildStdin>,
    stdout: Turn<BufReader<ChildStdout>>,
}

impl Hops {
    pub fn new(model: SocketAddr, tools: usize) -> Result<Self> {
        Ok(Self {
            model,
            pool: Mutex::default(),
            server: (tools > 0).then(|| Server::start(tools)).transpose()?,
        })
    }

    /// The model's last response, with its body still unread.
    pub async fn answer(&self, request: Bytes) -> Result<Response<Incoming>> {
        let Some(server) = &self.server else {
            return self.ask(request).await;
        };
        let rest = request.strip_prefix(b"{").ok_or("not an object")?;
        let first = Bytes::from([server.opening.as_bytes(), rest].concat());
        let reply = self.ask(first.clone()).await?.collect().await?.to_bytes();
        let bytes = str::from_utf8(between(&reply, br#"bytes\":"#, b"}")?)?;
        let result = server.echo(bytes).await?;
        let call = format!(
            r#",{{"role":"assistant","tool_calls":[{{"id":"call_0","type":"function","function":{{"name":"echo","arguments":"{{\"bytes\":{bytes}}}"}}}}]}},{{"role":"tool","tool_call_id":"call_0","content":"#
        );
        let open = first.strip_suffix(b"]}").ok_or("`messages` must be last")?;
        let text = between(&result, br#""text":"#, b"}")?;
        self.ask([open, call.as_bytes(), text, b"}]}"].concat().into()).await
    }

    async fn ask(&self, body: Bytes) -> Result<Response<Incoming>> {
        let idle = {
            let mut pool = self.pool.lock().unwrap();
            let ready = pool.iter().rposition(Sender::is_ready);
            ready.map(|at| pool.swap_remove(at))
        };
        let mut sender = match idle {
            Some(sender) => sender,
            None => connect(self.model).await?,
        };
        let request = Request::post("/v1/chat/completions").header("host", "127.0.0.1");
        let response = sender.send_request(request.body(body.into())?).await?;
        self.pool.lock().unwrap().push(sender);
        Ok(response)
    }
}

impl Server {
    fn start(count: usize) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["tools", "--count", &count.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let offer = |tool: Value| {
            json!({"type": "function", "function": {
                "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"],
            }})
        };
        let offered: Value = tools::catalog(count).into_iter().map(offer).collect();
        let stdout = child.stdout.take().expect("piped");
        Ok(Self {
            opening: format!(r#"{{"tools":{offered},"#),
            stdin: Turn::new(child.stdin.take().expect("piped")),
            stdout: Turn::new(BufReader::with_capacity(64 << 10, stdout)),
        })
    }

    /// Calls are pipelined. The server answers in order and the locks are first come, first served.
    async fn echo(&self, bytes: &str) -> Result<Vec<u8>> {
        let call = format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\
             \"params\":{{\"name\":\"echo\",\"arguments\":{{\"bytes\":{bytes}}}}}}}\n"
        );
        self.stdin.lock().await.write_all(call.as_bytes()).await?;
        let mut line = Vec::new();
        self.stdout.lock().await.read_until(b'\n', &mut line).await?;
        Ok(line)
    }
}

fn between<'a>(text: &'a [u8], start: &[u8], end: &[u8]) -> Result<&'a [u8]> {
    let rest = &text[memmem::find(text, start).ok_or("unexpected reply")? + start.len()..];
    Ok(&rest[..memmem::find(rest, end).ok_or("unexpected reply")?])
}
