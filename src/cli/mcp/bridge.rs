//! Carries stdio messages to the daemon's `/mcp`, and hides a restart from the client.
//!
//! Invariant: a tool call that the daemon may have received is never sent again.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use http::{HeaderMap, Method, Response, StatusCode};
use indexmap::IndexMap;
use tokio::sync::{Mutex, mpsc::WeakSender};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::stdio::{self, Output};
use crate::cli::client::endpoint::{check, local_daemon};
use crate::cli::client::{not_running, segment};
use crate::config::Paths;
use crate::json::{Object, Raw, Rope, Writer};
use crate::mcp::RpcError;
use crate::mcp::http::{Endpoint, Messages, headers};
use crate::mcp::message::{self, INTERNAL_ERROR, Message};
use crate::net::{IfStale, NetError, ResponseBody};

/// How long a request waits for the daemon to come back.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(100);
const IDLE_PAUSE: Duration = Duration::from_secs(1);
const LISTEN: &str = "subscriptions/listen";

struct Bridge {
    daemon: Endpoint,
    not_running: String,
    session: Mutex<Session>,
}

/// What an older client has set up. A modern one has no session.
#[derive(Default)]
struct Session {
    header: HeaderMap,
    /// The requests that made it what it is, `initialize` first, to be sent to a new daemon.
    standing: IndexMap<String, Message>,
    _listener: Option<AbortOnDropHandle<Option<()>>>,
}

enum Trouble {
    /// The daemon has not seen it, so it can be sent again.
    NotSent,
    /// The daemon went away, and may have acted on it.
    Lost,
    /// With an error of the API rather than of MCP.
    Refused(String),
}

pub async fn run(server: Option<String>, searches: bool, paths: &Paths) -> Result<()> {
    let path = server.map_or("/mcp".into(), |name| format!("/mcp/{}", segment(&name)));
    let path = path + if searches { "?tools=search" } else { "" };
    let mut daemon = local_daemon(paths, &path).await?;
    daemon.headers.insert(headers::FROM_STDIO, headers::encode("1"));
    let ping =
        Message::Request { id: Raw::of(&0), method: "ping".into(), params: Object::default() };
    check(&daemon, Method::POST, &path, &body(&ping)).await?;
    let bridge =
        Arc::new(Bridge { daemon, not_running: not_running(paths), session: Mutex::default() });
    stdio::serve(|message, output| bridge.clone().carry(message, output)).await;
    let header = bridge.session_header().await;
    if !header.is_empty() {
        let _ = bridge.send(Method::DELETE, &header, &Rope::default()).await;
    }
    Ok(())
}

impl Bridge {
    async fn carry(self: Arc<Self>, message: Message, output: Output) {
        let Message::Request { id, method, .. } = &message else {
            let header = self.session_header().await;
            let _ = self.send(Method::POST, &header, &body(&message)).await;
            return;
        };
        let (deadline, mut was_acknowledged) = (Instant::now() + PATIENCE, false);
        let why = loop {
            match self.request(&message, &output, &mut was_acknowledged).await {
                Ok(()) => return,
                Err(Trouble::Refused(why)) => break why,
                Err(Trouble::Lost) if method == "tools/call" => {
                    break "toolmux stopped during the call, so its outcome is unknown.".into();
                }
                Err(_) if method == LISTEN => sleep(IDLE_PAUSE).await,
                Err(_) if Instant::now() < deadline => sleep(PAUSE).await,
                Err(_) => break self.not_running.clone(),
            }
        };
        stdio::refuse(&output, id.clone(), RpcError::new(INTERNAL_ERROR, why)).await;
    }

    /// Sends the request, and passes on all that comes back. A subscription that `was_acknowledged`
    /// is being taken up again after a gap.
    async fn request(
        self: &Arc<Self>,
        request: &Message,
        output: &Output,
        was_acknowledged: &mut bool,
    ) -> Result<(), Trouble> {
        let response = match request {
            Message::Request { method, .. } if method == "initialize" => {
                self.open(request, output).await?
            }
            _ => self.post(request).await?,
        };
        let mut answers = Messages::new(response);
        while let Ok(Some(text)) = answers.next_text().await {
            let messages = message::parse(&text);
            if messages.is_empty() {
                let error = Object::parse(&text).ok().and_then(|reply| reply.object("error"));
                let why = error.and_then(|error| error.read("message"));
                return Err(Trouble::Refused(why.unwrap_or_default()));
            }
            for message in messages {
                let is_reply = matches!(message, Message::Reply { .. });
                match &message {
                    Message::Reply { outcome: Ok(_), .. } => self.note(request).await,
                    Message::Notification { method, params }
                        if method.ends_with("/acknowledged")
                            && std::mem::replace(was_acknowledged, true) =>
                    {
                        announce_changes(output, Some(params)).await;
                        continue;
                    }
                    _ => {}
                }
                let _ = output.send(message).await;
                if is_reply {
                    return Ok(());
                }
            }
        }
        Err(Trouble::Lost)
    }

    async fn open(
        self: &Arc<Self>,
        initialize: &Message,
        output: &Output,
    ) -> Result<Response<ResponseBody>, Trouble> {
        // Held throughout, so that the messages that follow are in the new session.
        let mut session = self.session.lock().await;
        let response = self.send(Method::POST, &headers::of(initialize), &body(initialize)).await?;
        let listener = tokio::spawn(self.clone().listen(output.downgrade()));
        *session = Session {
            header: session_of(&response),
            standing: IndexMap::new(),
            _listener: Some(AbortOnDropHandle::new(listener)),
        };
        Ok(response)
    }

    async fn post(&self, request: &Message) -> Result<Response<ResponseBody>, Trouble> {
        let mut extra = headers::of(request);
        if extra.is_empty() {
            extra = self.session_header().await;
        }
        let response = self.send(Method::POST, &extra, &body(request)).await?;
        if response.status() == StatusCode::NOT_FOUND && extra.contains_key(headers::SESSION) {
            self.reopen(&extra).await?;
            return Err(Trouble::NotSent);
        }
        Ok(response)
    }

    async fn session_header(&self) -> HeaderMap {
        self.session.lock().await.header.clone()
    }

    /// Keeps a request that has changed the session.
    async fn note(&self, request: &Message) {
        let Message::Request { method, params, .. } = request else { return };
        let (uri, standing) =
            (params.read("uri").unwrap_or_default(), &mut self.session.lock().await.standing);
        match method.as_str() {
            "initialize" | "logging/setLevel" => {
                drop(standing.insert(method.clone(), request.clone()))
            }
            "resources/subscribe" => drop(standing.insert(uri, request.clone())),
            "resources/unsubscribe" => drop(standing.shift_remove(&uri)),
            _ => {}
        }
    }

    /// Opens the session anew, unless another request has done so since `lost` was its header.
    async fn reopen(&self, lost: &HeaderMap) -> Result<(), Trouble> {
        let mut session = self.session.lock().await;
        if session.header == *lost {
            let mut header = HeaderMap::new();
            for request in session.standing.values() {
                let response = self.send(Method::POST, &header, &body(request)).await;
                header.extend(session_of(&response.map_err(|_| Trouble::NotSent)?));
            }
            session.header = header;
        }
        Ok(())
    }

    async fn subscribe_again(&self) {
        let session = self.session.lock().await;
        for request in session.standing.values().skip(1) {
            let _ = self.send(Method::POST, &session.header, &body(request)).await;
        }
    }

    /// Passes on what belongs to no request, for as long as the session lasts.
    async fn listen(self: Arc<Self>, output: WeakSender<Message>) -> Option<()> {
        let mut has_gap = false;
        loop {
            let header = self.session_header().await;
            match self.send(Method::GET, &header, &Rope::default()).await {
                Ok(response) if response.status().is_success() => {
                    if has_gap {
                        announce_changes(&output.upgrade()?, None).await;
                    }
                    self.relay(Messages::new(response), &output).await?;
                }
                Ok(_) => drop(self.reopen(&header).await),
                Err(_) => sleep(IDLE_PAUSE).await,
            }
            has_gap = true;
            sleep(PAUSE).await;
        }
    }

    /// Until the stream ends. `None` if the client has gone.
    async fn relay(&self, mut stream: Messages, output: &WeakSender<Message>) -> Option<()> {
        while let Ok(Some(messages)) = stream.next().await {
            for message in messages {
                // A server that was down when the session was restored may be up now.
                if let Message::Notification { method, .. } = &message
                    && method == "notifications/resources/list_changed"
                {
                    self.subscribe_again().await;
                }
                output.upgrade()?.send(message).await.ok()?;
            }
        }
        Some(())
    }

    async fn send(
        &self,
        method: Method,
        extra: &HeaderMap,
        body: &Rope,
    ) -> Result<Response<ResponseBody>, Trouble> {
        let sent = self.daemon.send(method, &self.daemon.url, extra, body, IfStale::Fail).await;
        sent.map_err(|error| match error {
            NetError::Unreachable(_) => Trouble::NotSent,
            _ => Trouble::Lost,
        })
    }
}

/// Any list may have changed while the daemon was away. A modern client hears of those that its
/// subscription has been granted.
async fn announce_changes(output: &Output, acknowledged: Option<&Object>) {
    for list in crate::mcp::serving::LISTS {
        let is_granted =
            |params: &Object| params.object("notifications")?.read(&format!("{list}ListChanged"));
        if acknowledged.is_none_or(|params| is_granted(params) == Some(true)) {
            let tag = acknowledged.and_then(|params| Some(("_meta", params.get("_meta")?.clone())));
            let method = format!("notifications/{list}/list_changed");
            let _ = output.send(Message::notification(&method, Object::of(tag))).await;
        }
    }
}

fn session_of(response: &Response<ResponseBody>) -> HeaderMap {
    response
        .headers()
        .get(headers::SESSION)
        .map(|id| (headers::SESSION, id.clone()))
        .into_iter()
        .collect()
}

fn body(message: &Message) -> Rope {
    Writer::build(|out| message.write(out)).into_rope()
}
