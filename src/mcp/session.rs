//! An open session with a server, in whichever era of the protocol it speaks.
//!
//! Revisions up to 2025-11-25 open with `initialize`. From 2026-07-28 on there is no opening:
//! `server/discover` describes the server, and every request names the revision.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use tokio::time::timeout;

use super::message::meta;
use super::peer::Reply;
use super::{About, McpError, Peer};
use crate::json::{Object, Raw, Text};

pub const MODERN: &str = "2026-07-28";
/// Newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// How long `server/discover` goes unanswered before `initialize` is sent after it.
const PROBE_PATIENCE: Duration = Duration::from_millis(250);

/// What to try first. Whichever it is, the other era is tried if the server refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Nothing is known about the server.
    Probe,
    Modern,
    /// Over HTTP a request is answered or refused, so silence is most likely a slow server.
    ProbeOverHttp,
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
    /// What it said of itself, without its lists.
    pub(super) introduction: About,
}

impl Session {
    pub async fn open(peer: &Arc<Peer>, opening: Opening) -> Result<Self, McpError> {
        let (patience, revision) = match opening {
            Opening::Probe => (PROBE_PATIENCE, LEGACY[0]),
            Opening::Modern => (20 * PROBE_PATIENCE, LEGACY[0]),
            Opening::ProbeOverHttp => (80 * PROBE_PATIENCE, LEGACY[0]),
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
        let mut session =
            Self { peer: peer.clone(), revision: MODERN.into(), introduction: About::default() };
        let found = session
            .request("server/discover", Object::default())
            .await?
            .object()
            .unwrap_or_default();
        if !found
            .read::<Vec<String>>("supportedVersions")
            .is_some_and(|versions| versions.iter().any(|version| version == MODERN))
        {
            return Err(McpError::Unusable(format!("does not speak MCP {MODERN}")));
        }
        session.introduction = introduction(&found);
        Ok(session)
    }

    async fn initialize(peer: &Arc<Peer>, asked: &str) -> Result<Self, McpError> {
        // Not roots, which a file server would take in place of the folders that it was given.
        let capabilities = Raw::literal(r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#);
        let params = Object::of([
            ("protocolVersion", Raw::of(asked)),
            ("capabilities", capabilities),
            ("clientInfo", client_info()),
        ]);
        let result = peer.request("initialize", params).await?.object().unwrap_or_default();
        // What we ask for is the same in every revision of this era, so any will do.
        let revision = result
            .read("protocolVersion")
            .filter(|revision| revision != MODERN)
            .unwrap_or_else(|| asked.to_owned());
        peer.notify("notifications/initialized", Object::default());
        Ok(Self { peer: peer.clone(), revision, introduction: introduction(&result) })
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    pub fn is_modern(&self) -> bool {
        self.revision == MODERN
    }

    /// Asks a modern server for notices of changes, which last while the value is held.
    pub fn listen(&self, resources: &BTreeSet<String>) -> Option<Reply<'_>> {
        let lists = [
            ("tools", "toolsListChanged"),
            ("prompts", "promptsListChanged"),
            ("resources", "resourcesListChanged"),
        ];
        let lists =
            lists.into_iter().filter(|(list, _)| self.introduction.promises(list, "listChanged"));
        let resources =
            (!resources.is_empty()).then(|| ("resourceSubscriptions", Raw::of(resources)));
        let filter = Object::of(lists.map(|(_, key)| (key, Raw::of(&true))).chain(resources));
        (self.is_modern() && !filter.is_empty()).then(|| {
            self.request("subscriptions/listen", Object::of([("notifications", filter.into_raw())]))
        })
    }

    /// The cheapest request of the era.
    pub fn ping(&self) -> Reply<'_> {
        self.request(if self.is_modern() { "server/discover" } else { "ping" }, Object::default())
    }

    pub fn request(&self, method: &str, mut params: Object) -> Reply<'_> {
        if self.is_modern() {
            params.set("_meta", self.meta(&Object::default()).into_raw());
        }
        self.peer.request(method, params)
    }

    /// What a modern server wants in every request. We can always find somebody to elicit from;
    /// the rest is the calling client's to offer.
    pub(super) fn meta(&self, client_capabilities: &Object) -> Object {
        if !self.is_modern() {
            return Object::default();
        }
        let theirs =
            client_capabilities.iter().filter(|(name, _)| ["sampling", "roots"].contains(name));
        let ours = ("elicitation", Raw::literal(r#"{"form":{},"url":{}}"#));
        let capabilities =
            Object::of(theirs.map(|(name, value)| (name, value.clone())).chain([ours]));
        Object::of([
            (meta::VERSION, Raw::of(MODERN)),
            (meta::CAPABILITIES, capabilities.into_raw()),
            (meta::CLIENT_INFO, client_info()),
        ])
    }
}

fn introduction(result: &Object) -> About {
    About {
        capabilities: result.get("capabilities").cloned(),
        instructions: result.text("instructions").map(Text::repaired),
        ..About::default()
    }
}

/// Our name and version, as client and as server.
pub fn client_info() -> Raw {
    Raw::literal(concat!(r#"{"name":"toolmux","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#))
}
