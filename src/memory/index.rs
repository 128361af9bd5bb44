//! Knows which run wrote which answer.
//!
//! Invariant: no I/O and no clock. Every answer is indexed, also one that hid nothing, because it
//! is what makes its twin in another chat doubtful.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};

use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{MOST_RUNS, Recognised, Role, Visible, visible::digest};
use crate::json::encode_struct;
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
#[derive(Clone, Copy, Deserialize)]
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
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
struct Context {
    length: u32,
    all: u64,
    /// Newest first.
    tail: [u32; TAIL],
}

encode_struct!(Place { key, answer, before, parent, has_twin, has_record });
encode_struct!(Context { length, all, tail });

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
    /// Oldest first. Runs end in nearly the order in which they began.
    runs: VecDeque<(Stamp, Place)>,
    /// By the lower half of the key.
    by_key: BTreeSet<(u64, Stamp)>,
}

impl Index {
    pub fn get(&self, id: Stamp) -> Option<Place> {
        self.find(id).copied()
    }

    pub fn has_key_of(&self, place: &Place) -> bool {
        self.alike(place).next().is_some()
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
        if self.runs.len() == MOST_RUNS as usize {
            self.forget_oldest();
        }
        // Doubling would overshoot the bound, and a ring touches all the room that it has.
        if self.runs.len() == self.runs.capacity() {
            self.runs
                .reserve_exact((self.runs.len() + 1).min(MOST_RUNS as usize - self.runs.len()));
        }
        match self.position(id) {
            Ok(at) => {
                let (_, old) = std::mem::replace(&mut self.runs[at], (id, place));
                self.by_key.remove(&(old.key as u64, id));
            }
            Err(at) => self.runs.insert(at, (id, place)),
        }
        self.by_key.insert((place.key as u64, id));
    }

    pub fn forget_before(&mut self, oldest: Stamp) {
        while self.runs.front().is_some_and(|(id, _)| *id < oldest) {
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
            later = id.and_then(|id| self.find(id)).filter(|place| {
                place.key == sent.key || sent.before.length == 0 && place.answer == sent.answer
            });
            Some(Recognised { at, id: id?, has_record: later?.has_record })
        });
        found.collect()
    }

    fn search(&self, scope: Scope, sent: &Place) -> Option<Stamp> {
        let is_crowded = self.alike(sent).count() == MOST_ALIKE;
        let mut fitting =
            self.alike(sent).filter(|(_, place)| place.before.may_be_sent_as(&sent.before));
        let (id, place) = fitting.next()?;
        let is_alone = fitting.next().is_none()
            && !place.has_twin
            && (!is_crowded || place.before == sent.before && sent.before.length > 1);
        (is_alone || scope.is_one_chat).then_some(id)
    }

    /// Newest first.
    fn alike(&self, &Place { key, .. }: &Place) -> impl Iterator<Item = (Stamp, &Place)> {
        let ids = self.by_key.range((key as u64, Stamp(0))..=(key as u64, Stamp::MAX)).rev();
        let runs = ids.filter_map(|&(_, id)| Some((id, self.find(id)?)));
        runs.filter(move |(_, place)| place.key == key).take(MOST_ALIKE)
    }

    fn find(&self, id: Stamp) -> Option<&Place> {
        Some(&self.runs[self.position(id).ok()?].1)
    }

    /// Most searches are for the newest, and bisecting would read a dozen that no cache holds.
    fn position(&self, id: Stamp) -> Result<usize, usize> {
        match self.runs.back().map(|(newest, _)| newest.cmp(&id)) {
            None | Some(Ordering::Less) => Err(self.runs.len()),
            Some(Ordering::Equal) => Ok(self.runs.len() - 1),
            Some(Ordering::Greater) => self.runs.binary_search_by_key(&id, |(id, _)| *id),
        }
    }

    fn forget_oldest(&mut self) {
        if let Some((id, place)) = self.runs.pop_front() {
            self.by_key.remove(&(place.key as u64, id));
        }
    }
}
