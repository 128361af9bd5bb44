//! An open session with a server, in whichever era of the protocol it speaks.
//!
//! Revisions up to 2025-11-25 open with `initialize`. From 2026-07-28 on there is no opening:
//! `server/discover` describes the server, and every request names the revision.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::message::METHOD_NOT_FOUND;
use super::peer::Reply;
use super::{McpError, Peer, Tool, ToolResult};
use crate::json::{Object, Raw, Writer};

const MODERN: &str = "2026-07-28";
/// Newest first.
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// How long `server/discover` goes unanswered before `initialize` is sent after it.
const PROBE_PATIENCE: Duration = Duration::from_millis(250);
const MAX_PAGES: usize = 10_000;
const MAX_TOOLS: usize = 10_000;
/// How often a modern server may ask for the same call again.
const MAX_CALL_REPEATS: usize = 10;

/// What to try first. Whichever it is, the other era is tried if the server refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Nothing is known about the server.
    Probe,
    Modern,
    Legacy(&'static str),
}

impl Opening {
    pub const LEGACY: Self = Self::Legacy(LEGACY[0]);

    /// The quickest way to open a server that has spoken this revision before.
    pub fn after(revision: &str) -> Self {
        if revision == MODERN { Self::Modern } else { Self::LEGACY }
    }

    pub fn for_revision(revision: &str) -> Result<Self, String> {
        match LEGACY.into_iter().find(|&known| known == revision) {
            Some(known) => Ok(Self::Legacy(known)),
            None if revision == MODERN => Ok(Self::Modern),
            None => {
                Err(format!("the revision `{revision}` is none of {MODERN}, {}", LEGACY.join(", ")))
            }
        }
    }
}

pub struct Session {
    peer: Arc<Peer>,
    revision: String,
    /// What a modern server wants in every request.
    meta: Option<Raw>,
    announces_changes: bool,
}

impl Session {
    pub async fn open(peer: &Arc<Peer>, opening: Opening) -> Result<Self, McpError> {
        let (patience, revision) = match opening {
            Opening::Probe => (PROBE_PATIENCE, LEGACY[0]),
            Opening::Modern => (20 * PROBE_PATIENCE, LEGACY[0]),
            Opening::Legacy(revision) => {
                return match Self::initialize(peer, revision).await {
                    Err(refusal @ McpError::Refused(_)) => {
                        Self::discover(peer).await.or(Err(refusal))
                    }
                    outcome => outcome,
                };
            }
        };
        let mut probe = pin!(Self::discover(peer));
        match timeout(patience, &mut probe).await {
            Ok(Err(McpError::Refused(_) | McpError::Unusable(_))) => {
                return Self::initialize(peer, revision).await;
            }
            Ok(outcome) => return outcome,
            Err(_silence) => {}
        }
        // Silence is a server that ignores the probe, or one that is still loading and will read
        // both requests. A server that accepts `initialize` has switched to that era.
        let mut initialize = pin!(Self::initialize(peer, revision));
        tokio::select! {
            biased;
            legacy = &mut initialize => match legacy {
                Err(refusal @ McpError::Refused(_)) => probe.await.or(Err(refusal)),
                outcome => outcome,
            },
            modern = &mut probe => match modern {
                Ok(modern) => Ok(timeout(PROBE_PATIENCE, initialize).await.ok().and_then(Result::ok).unwrap_or(modern)),
                Err(_) => initialize.await,
            },
        }
    }

    async fn discover(peer: &Arc<Peer>) -> Result<Self, McpError> {
        let meta = Raw::of(&json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": client_info(),
        }));
        let mut session = Self {
            peer: peer.clone(),
            revision: MODERN.into(),
            meta: Some(meta),
            announces_changes: false,
        };
        let found: Value =
            session.request("server/discover", |_| {}).await?.parse().unwrap_or_default();
        if !found["supportedVersions"]
            .as_array()
            .is_some_and(|versions| versions.contains(&MODERN.into()))
        {
            return Err(McpError::Unusable(format!("does not speak MCP {MODERN}")));
        }
        session.announces_changes = found["capabilities"]["tools"]["listChanged"] == true;
        Ok(session)
    }

    async fn initialize(peer: &Arc<Peer>, asked: &str) -> Result<Self, McpError> {
        let params =
            json!({"protocolVersion": asked, "capabilities": {}, "clientInfo": client_info()});
        let result = peer.request("initialize", &Raw::of(&params)).await?;
        // Listing and calling tools is the same in every revision of this era, so any will do.
        let revision = result.object().and_then(|result| result.read("protocolVersion"));
        let revision = revision.unwrap_or_else(|| asked.to_owned());
        peer.notify("notifications/initialized", None);
        Ok(Self { peer: peer.clone(), revision, meta: None, announces_changes: false })
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    /// Asks a modern server for notices of tool changes, which last while the value is held.
    pub fn subscribe(&self) -> Option<Reply<'_>> {
        let filter = Raw::literal(r#"{"toolsListChanged":true}"#);
        self.announces_changes.then(|| {
            self.request("subscriptions/listen", |out| out.field("notifications", &filter))
        })
    }

    /// The cheapest request of the era.
    pub fn ping(&self) -> Reply<'_> {
        self.request(if self.meta.is_some() { "server/discover" } else { "ping" }, |_| {})
    }

    pub fn list_page(&self, cursor: Option<&Raw>) -> Reply<'_> {
        self.request("tools/list", |out| out.optional("cursor", cursor))
    }

    pub async fn list_tools(&self) -> Result<Vec<Tool>, McpError> {
        let (mut tools, mut seen, mut cursor) = (IndexMap::new(), HashSet::new(), None);
        while seen.len() < MAX_PAGES && tools.len() <= MAX_TOOLS {
            let mut page = match self.list_page(cursor.as_ref()).await {
                // A server of resources or prompts only.
                Err(McpError::Refused(error)) if error.code == METHOD_NOT_FOUND => {
                    Object::default()
                }
                page => page?.object().unwrap_or_default(),
            };
            for tool in page.objects("tools").filter_map(|tool| Tool::read(&tool)) {
                tools.entry(tool.name.clone()).or_insert(tool);
            }
            cursor = page.take("nextCursor").filter(|next| seen.insert(next.as_str().to_owned()));
            if cursor.is_none() && tools.len() <= MAX_TOOLS {
                return Ok(tools.into_values().collect());
            }
        }
        Err(McpError::Unusable(format!("lists more than {MAX_TOOLS} tools or pages of them")))
    }

    pub async fn call_tool(&self, name: &str, arguments: &Raw) -> Result<ToolResult, McpError> {
        let unusable = |why: &str| Err(McpError::Unusable(why.into()));
        let mut state = None;
        for _ in 0..=MAX_CALL_REPEATS {
            let reply = self.request("tools/call", |out| {
                out.field("name", name);
                out.field("arguments", &arguments.on_one_line());
                out.optional("requestState", state.as_ref());
            });
            let raw = match reply.await {
                Err(McpError::NotSent) if state.is_some() => {
                    return unusable("stopped in the middle of the call");
                }
                reply => reply?,
            };
            if !raw.is_object() {
                return unusable("sent a reply without a result");
            }
            let (mut fields, content) = raw.object_with_list("content").unwrap_or_else(|| {
                let fields = raw.object().unwrap_or_default();
                let content = fields.get("content").cloned().into_iter().collect();
                (fields, content)
            });
            match fields.read("resultType") {
                None | Some("complete") => return Ok(ToolResult::read(raw, &fields, content)),
                Some("input_required")
                    if fields.object("inputRequests").is_none_or(|asked| asked.is_empty()) =>
                {
                    state = fields.take("requestState");
                }
                Some("input_required") => {
                    return unusable("asked a question of its own, which toolmux cannot answer");
                }
                Some(_) => return unusable("sent a result of an unknown type"),
            }
        }
        unusable("kept asking for the call to be repeated")
    }

    fn request(&self, method: &str, params: impl FnOnce(&mut Writer)) -> Reply<'_> {
        let params = Writer::raw_object(|out| {
            params(out);
            out.optional("_meta", self.meta.as_ref());
        });
        self.peer.request(method, &params)
    }
}

fn client_info() -> Value {
    json!({"name": "toolmux", "version": env!("CARGO_PKG_VERSION")})
}
