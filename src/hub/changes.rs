//! Tells a client when a list that it sees, or a resource that it follows, has changed.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use async_stream::stream;
use futures_util::{Stream, StreamExt, future::join_all};
use xxhash_rust::xxh3::xxh3_64;

use super::{Hub, Messages, Visit};
use crate::json::{Object, Raw};
use crate::mcp::message::{Message, meta};
use crate::mcp::serving::LISTS;
use crate::supervisor::{Subscription, Update};
use crate::sync::lock;

pub const MOST_SUBSCRIPTIONS: usize = 1000;

impl Hub {
    /// For an older client: all that belongs to no request, until its session ends.
    pub fn watch(self: &Arc<Self>, visit: Arc<Visit>) -> Messages {
        let Some(session) = visit.session.clone() else {
            return futures_util::stream::empty().boxed();
        };
        // A message may go on one stream only, and a client that opens another has lost the first.
        let ended = session.ended.child_token();
        std::mem::replace(&mut session.state().watcher, ended.clone()).cancel();
        let ended = ended.cancelled_owned();
        // Over HTTP+SSE the stream is open before the session is.
        let opened = session.clone();
        let is_open = move |_: &_| {
            std::future::ready(opened.outbox.get().is_none() || opened.state().is_initialized)
        };
        let follows = move |update: &Update| {
            session.state().subscriptions.values().any(|wanted| wanted.covers(update))
        };
        let changes = self.clone().changes(visit, LISTS.into(), follows).take_until(ended);
        changes
            .filter(is_open)
            .map(|(method, params)| Message::notification(&method, params))
            .boxed()
    }

    /// For a modern one: what it has asked for, under the id of its request.
    pub(super) fn listen(
        self: Arc<Self>,
        visit: Arc<Visit>,
        id: Raw,
        params: Object,
    ) -> impl Stream<Item = Message> {
        let asked = params.object("notifications").unwrap_or_default();
        let flag = |list: &str| format!("{list}ListChanged");
        let lists: Vec<_> =
            LISTS.into_iter().filter(|list| asked.read(&flag(list)) == Some(true)).collect();
        let mut uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
        uris.truncate(MOST_SUBSCRIPTIONS);
        let mut granted = Object::default();
        lists.iter().for_each(|list| granted.push(flag(list), Raw::of(&true)));
        if !uris.is_empty() {
            granted.push("resourceSubscriptions", Raw::of(&uris));
        }
        let tag = Object::of([(meta::SUBSCRIPTION, id.clone())]).into_raw();
        let ending = Object::of([("resultType", Raw::of("complete")), ("_meta", tag.clone())]);
        let tagged = move |method: &str, mut params: Object| {
            params.push("_meta", tag.clone());
            Message::notification(method, params)
        };
        let subscriptions = Arc::new(Mutex::new(Vec::<Subscription>::new()));
        let followed = subscriptions.clone();
        let follows =
            move |update: &Update| lock(&followed).iter().any(|wanted| wanted.covers(update));
        stream! {
            self.toolbox.settled_catalog(&visit.view.selection).await;
            let (mut generation, _) = self.toolbox.supervisor.watch();
            let mut changes = pin!(self.clone().changes(visit.clone(), lists, follows));
            let mut next = Some(("notifications/subscriptions/acknowledged".to_owned(), Object::of([("notifications", granted.into_raw())])));
            let mut is_stale = true;
            loop {
                // Again whenever the servers change: the one that has a URI may come up later.
                if std::mem::take(&mut is_stale) {
                    let found = join_all(uris.iter().map(|uri| self.subscribe(&visit, uri))).await;
                    *lock(&subscriptions) = found.into_iter().flatten().collect();
                }
                if let Some((method, params)) = next {
                    yield tagged(&method, params);
                }
                next = tokio::select! {
                    change = changes.next() => if change.is_some() { change } else { break },
                    _ = generation.changed() => {
                        is_stale = true;
                        None
                    }
                };
            }
            // For a stdio client it has not ended: `toolmux mcp` subscribes again at the next daemon.
            if visit.headers.is_some() {
                yield Message::Reply { id, outcome: Ok(ending.into_raw()) };
            }
        }
    }

    /// `None` if no server has the resource, or the rules forbid reading it.
    pub(super) async fn subscribe(&self, visit: &Visit, uri: &str) -> Option<Subscription> {
        let entry = visit.view.holder_of(&self.toolbox.catalog(), uri)?.clone();
        let arguments = Object::of([("uri", Raw::of(uri))]).into_raw();
        let is_forbidden = self.toolbox.forbids(&entry, &arguments, &visit.caller).await;
        (!is_forbidden).then(|| Subscription::new(entry.server.clone(), uri.into()))
    }

    /// Counts from this call, and not from when the stream is first read.
    fn changes(
        self: Arc<Self>,
        visit: Arc<Visit>,
        lists: Vec<&'static str>,
        follows: impl Fn(&Update) -> bool,
    ) -> impl Stream<Item = (String, Object)> {
        let (mut generation, mut updates) = self.toolbox.supervisor.watch();
        let mut known: Vec<_> = lists.iter().map(|list| self.digest(&visit, list)).collect();
        stream! {
            loop {
                let update = tokio::select! {
                    () = self.closing.cancelled() => return,
                    _ = generation.changed() => None,
                    update = updates.recv() => Some(update),
                };
                match update {
                    _ if !self.toolbox.knows(&visit.caller) => return,
                    Some(Ok(update)) if follows(&update) => {
                        yield ("notifications/resources/updated".into(), Object::of([("uri", Raw::of(&update.uri))]));
                    }
                    Some(_) => {}
                    None => for (list, known) in lists.iter().zip(&mut known) {
                        let now = self.digest(&visit, list);
                        if std::mem::replace(known, now) != now {
                            yield (format!("notifications/{list}/list_changed"), Object::default());
                        }
                    },
                }
            }
        }
    }

    fn digest(&self, Visit { view, .. }: &Visit, list: &str) -> u64 {
        let catalog = self.toolbox.catalog();
        let written = match list {
            "tools" => Raw::of(&view.tools(&catalog)),
            "prompts" => {
                let prompts = view.prompts(&catalog).into_iter();
                Raw::of(&prompts.map(|(name, _, prompt)| (name, prompt)).collect::<Vec<_>>())
            }
            _ => Raw::of(&(view.resources(&catalog), view.templates(&catalog))),
        };
        xxh3_64(written.as_str().as_bytes())
    }
}
