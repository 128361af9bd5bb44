//! Knows which run wrote which answer.
//!
//! Invariant: no I/O and no clock. Every answer is indexed, also one that hid nothing, because it
//! is what makes its twin in another chat doubtful.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{MOST_RUNS, Recognised, Role, Visible, visible::digest};
use crate::store::Stamp;

/// How many messages before an answer are compared when the client has dropped older ones.
const TAIL: usize = 6;
/// Past this many runs with one question and answer, none is found by search any more.
const MOST_ALIKE: usize = 16;

/// Who is talking. Nothing is found across two scopes.
#[derive(Clone, Copy)]
pub struct Scope {
    pub digest: u128,
    /// With a chat's id, two runs that read the same are one turn and its regeneration.
    is_one_chat: bool,
}

impl Scope {
    pub fn new(key: &str, user: &[u8], chat: &[u8]) -> Self {
        Self { digest: digest([key.as_bytes(), user, chat]), is_one_chat: !chat.is_empty() }
    }
}

/// Where an answer stands in its conversation.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Place {
    /// Of the scope, the answer and the message before it.
    key: u128,
    answer: u64,
    before: Context,
    /// The run behind the answer before this one, as it was recognised at the time.
    parent: Option<Stamp>,
    /// Whether another run stood in the very same place. That one may since have expired.
    has_twin: bool,
    has_record: bool,
}

/// The visible messages up to some point.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
struct Context {
    length: u32,
    all: u64,
    /// Newest first.
    tail: [u32; TAIL],
}

impl Context {
    fn then(mut self, message: &Visible) -> Self {
        if message.role != Role::System {
            self.length += 1;
            self.all = xxh3_64(
                [u128::from(self.all), message.digest].map(u128::to_le_bytes).as_flattened(),
            );
            self.tail.rotate_right(1);
            self.tail[0] = message.digest as u32;
        }
        self
    }

    /// Whether `sent` is this context, perhaps without its oldest messages.
    fn may_be_sent_as(&self, sent: &Self) -> bool {
        let compared = TAIL.min(sent.length as usize);
        self == sent || sent.length < self.length && self.tail[..compared] == sent.tail[..compared]
    }
}

impl Place {
    pub fn new(
        scope: Scope,
        messages: &[Visible],
        answer: &Visible,
        parent: Option<Stamp>,
    ) -> Self {
        Self {
            parent,
            ..Self::after(scope, messages.iter().fold(Context::default(), Context::then), answer)
        }
    }

    fn after(scope: Scope, before: Context, answer: &Visible) -> Self {
        let key = xxh3_128(
            [scope.digest, before.tail[0].into(), answer.digest]
                .map(u128::to_le_bytes)
                .as_flattened(),
        );
        Self {
            key,
            answer: answer.digest as u64,
            before,
            parent: None,
            has_twin: false,
            has_record: false,
        }
    }
}

#[derive(Default)]
pub struct Index {
    runs: BTreeMap<Stamp, Place>,
    by_key: HashMap<u128, Vec<Stamp>>,
}

impl Index {
    pub fn get(&self, id: Stamp) -> Option<Place> {
        self.runs.get(&id).copied()
    }

    pub fn has_key_of(&self, place: &Place) -> bool {
        self.by_key.contains_key(&place.key)
    }

    pub fn place_new(&mut self, id: Stamp, place: Place, has_record: bool) -> Place {
        let has_twin = self
            .alike(&place)
            .any(|(other_id, other)| other_id != id && other.before == place.before);
        let place = Place { has_twin, has_record, ..place };
        self.insert(id, place);
        place
    }

    pub fn insert(&mut self, id: Stamp, place: Place) {
        if self.runs.insert(id, place).is_none() {
            let alike = self.by_key.entry(place.key).or_default();
            alike.push(id);
            if alike.len() > MOST_ALIKE {
                alike.remove(0);
            }
        }
        if self.runs.len() > MOST_RUNS as usize {
            self.forget_oldest();
        }
    }

    pub fn forget_before(&mut self, oldest: Stamp) {
        while self.runs.first_key_value().is_some_and(|(&id, _)| id < oldest) {
            self.forget_oldest();
        }
    }

    /// Newest first. Once one answer is known, its run says which came before it, so a twin that
    /// has turned up since then changes nothing.
    pub fn recognise(&self, scope: Scope, messages: &[Visible]) -> Vec<Recognised> {
        let mut before = Context::default();
        let places = messages.iter().enumerate().filter_map(|(at, message)| {
            let place = (message.role == Role::Assistant)
                .then(|| (at, Place::after(scope, before, message)));
            before = before.then(message);
            place
        });
        let mut later: Option<&Place> = None;
        let found = places.collect::<Vec<_>>().into_iter().rev().filter_map(|(at, sent)| {
            let id = match later {
                Some(later) => later.parent,
                None => self.search(scope, &sent),
            };
            later = id.and_then(|id| self.runs.get(&id)).filter(|place| {
                place.key == sent.key || sent.before.length == 0 && place.answer == sent.answer
            });
            Some(Recognised { at, id: id?, has_record: later?.has_record })
        });
        found.collect()
    }

    fn search(&self, scope: Scope, sent: &Place) -> Option<Stamp> {
        let is_crowded = self.by_key.get(&sent.key)?.len() == MOST_ALIKE;
        let mut fitting =
            self.alike(sent).filter(|(_, place)| place.before.may_be_sent_as(&sent.before)).rev();
        let (id, place) = fitting.next()?;
        let is_alone = fitting.next().is_none()
            && !place.has_twin
            && (!is_crowded || place.before == sent.before && sent.before.length > 1);
        (is_alone || scope.is_one_chat).then_some(id)
    }

    fn alike(&self, place: &Place) -> impl DoubleEndedIterator<Item = (Stamp, &Place)> {
        self.by_key
            .get(&place.key)
            .into_iter()
            .flatten()
            .filter_map(|id| Some((*id, self.runs.get(id)?)))
    }

    fn forget_oldest(&mut self) {
        let Some((id, place)) = self.runs.pop_first() else { return };
        if let Some(alike) = self.by_key.get_mut(&place.key) {
            alike.retain(|&other| other != id);
            if alike.is_empty() {
                self.by_key.remove(&place.key);
            }
        }
    }
}
