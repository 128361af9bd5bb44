//! Tells a client when a list that it sees, or a resource that it follows, has changed.

use std::sync::Arc;

use async_stream::stream;
use futures_util::{Stream, StreamExt};
use xxhash_rust::xxh3::xxh3_64;

use super::{Hub, Messages, Visit};
use crate::json::{Object, Raw};
use crate::mcp::message::{Message, meta};
use crate::supervisor::{Subscription, Update};

const LISTS: [&str; 3] = ["tools", "prompts", "resources"];
pub const MOST_SUBSCRIPTIONS: usize = 1000;

impl Hub {
    /// For an older client: all that belongs to no request, until its session ends.
    pub fn watch(self: &Arc<Self>, visit: Arc<Visit>) -> Messages {
        let Some(session) = visit.session.clone() else {
            return futures_util::stream::empty().boxed();
        };
        let ended = session.ended.clone().cancelled_owned();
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
        stream! {
            let catalog = self.toolbox.settled_catalog(&visit.view.selection).await;
            let asked = params.object("notifications").unwrap_or_default();
            let flag = |list: &str| format!("{list}ListChanged");
            let lists: Vec<_> = LISTS.into_iter().filter(|list| asked.read(&flag(list)) == Some(true)).collect();
            let uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
            let subscribe = |uri: String| Some(Subscription::new(visit.view.holder_of(&catalog, &uri)?.server.clone(), uri));
            let subscriptions: Vec<_> = uris.into_iter().take(MOST_SUBSCRIPTIONS).filter_map(subscribe).collect();
            drop(catalog);

            let mut granted = Object::default();
            lists.iter().for_each(|list| granted.push(flag(list), Raw::of(&true)));
            if !subscriptions.is_empty() {
                granted.push("resourceSubscriptions", Raw::of(&subscriptions.iter().map(|wanted| &wanted.uri).collect::<Vec<_>>()));
            }
            let tagged = |method: &str, mut params: Object| {
                params.push("_meta", Object::of([(meta::SUBSCRIPTION, id.clone())]).into_raw());
                Message::notification(method, params)
            };
            let changes = self.changes(visit, lists, move |update| subscriptions.iter().any(|wanted| wanted.covers(update)));
            yield tagged("notifications/subscriptions/acknowledged", Object::of([("notifications", granted.into_raw())]));
            for await (method, params) in changes {
                yield tagged(&method, params);
            }
        }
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
