//! Finds earlier runs again: by the conversation that they answered, and by the request that
//! started them.
//!
//! Invariant: a run is only ever found by the key, user and chat that made it, and a doubtful
//! match is a miss. What a run holds is not this module's business.

mod attempts;
mod bodies;
mod index;
mod names;
mod visible;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use tokio::sync::{Notify, watch};

pub use attempts::{KeyReused, RequestMark};
pub use index::{Place, Scope};
pub use visible::{Role, Visible};

use crate::config::Limits;
use crate::json::{Encode, Raw, encode_struct};
use crate::store::{DAY, Retention, RunRow, Stamp, Store, StoreError};
use crate::sync::lock;
use crate::transcript::Message;
use attempts::{Attempt, Attempts, Claim};
use bodies::Bodies;
use index::Index;
use names::Names;

/// Each costs about 140 bytes of memory.
const MOST_RUNS: u32 = 50_000;
/// How much one request gets back, newest first. It is beyond any model's context.
const MOST_RECALLED_BYTES: usize = 16 << 20;

pub struct Memory {
    store: Arc<Store>,
    state: Mutex<State>,
    is_loaded: watch::Sender<bool>,
    attempt_ended: Notify,
}

#[derive(Default)]
struct State {
    days: u32,
    index: Index,
    attempts: Attempts,
    bodies: Bodies,
    names: Names,
    visible: visible::Cache,
}

/// All that is needed to find a run, and nothing that it said.
#[derive(Default, Deserialize)]
struct Head {
    place: Option<Place>,
    attempt: Option<Attempt>,
    #[serde(default)]
    names: Vec<u64>,
}

encode_struct!(Head { place, attempt, names });

/// A request's sole right to work on one run. Dropping it leaves the run for a retry to resume.
pub struct Ticket {
    memory: Arc<Memory>,
    pub id: Stamp,
    attempt: Attempt,
}

/// What an earlier attempt at the same request has left.
pub enum Earlier {
    Nothing,
    Run(Raw),
    /// It ran tools, but its record is gone.
    Forgotten,
}

impl Memory {
    pub fn new(store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self {
            store,
            state: Mutex::default(),
            is_loaded: watch::Sender::new(false),
            attempt_ended: Notify::new(),
        })
    }

    pub fn retain(&self, limits: &Limits) {
        lock(&self.state).days = limits.history_days;
        self.store.retain(Retention {
            days: limits.history_days,
            bytes: limits.history_bytes.get(),
            runs: MOST_RUNS,
        });
    }

    /// Reads the heads of the stored runs. Only requests that could need them wait for this.
    pub async fn load(self: Arc<Self>) {
        let heads = self.store.run_heads(|head| serde_json::from_str::<Head>(head).ok()).await;
        let mut state = lock(&self.state);
        for (id, Head { place, attempt, names }) in heads.unwrap_or_default() {
            names.into_iter().for_each(|name| state.names.add(name, id));
            place.into_iter().for_each(|place| state.index.insert(id, place));
            attempt.into_iter().for_each(|attempt| state.attempts.rest(id, attempt, Stamp::now()));
        }
        self.is_loaded.send_replace(true);
    }

    /// Drops what has not been used since the last call, and can be had again.
    pub fn let_go(&self) {
        let mut state = lock(&self.state);
        state.attempts.forget_expired(Stamp::now());
        if self.store.has_every_run() {
            state.bodies.forget_unused();
        }
    }

    pub async fn clear(&self) -> Result<(), StoreError> {
        self.loaded().await;
        {
            let mut state = lock(&self.state);
            *state = State { days: state.days, ..State::default() };
        }
        self.store.clear_history().await
    }

    /// Starts a run, or takes over the one that this request is a repeat of.
    pub async fn begin(
        self: &Arc<Self>,
        mark: RequestMark,
    ) -> Result<(Ticket, Earlier), KeyReused> {
        if mark.may_be_repeat() {
            self.loaded().await;
        }
        let (id, attempt) = loop {
            let ended = self.attempt_ended.notified();
            let claim = lock(&self.state).attempts.claim(mark, Stamp::now())?;
            match claim {
                Claim::Taken(id, attempt) => break (id, attempt),
                Claim::Busy => ended.await,
            }
        };
        let ticket = Ticket { memory: self.clone(), id, attempt };
        let earlier = match attempt.has_record {
            true => {
                self.bodies(&[id]).await.pop().flatten().map_or(Earlier::Forgotten, Earlier::Run)
            }
            false => Earlier::Nothing,
        };
        Ok((ticket, earlier))
    }

    pub fn read(&self, messages: &[Message]) -> Vec<Visible> {
        let mut state = lock(&self.state);
        messages.iter().map(|message| state.visible.read(&message.chat)).collect()
    }

    /// For each of the assistant's messages that is known, newest first, its position and its run.
    pub async fn recognise(&self, scope: Scope, messages: &[Visible]) -> Vec<Recognised> {
        if !messages.iter().any(|message| message.role == Role::Assistant) {
            return Vec::new();
        }
        self.loaded().await;
        let mut state = lock(&self.state);
        // With no history on disk, a conversation is still remembered for a day.
        let oldest = Stamp::now().before(DAY * state.days.max(1));
        state.index.forget_before(oldest);
        state.index.recognise(scope, messages)
    }

    pub fn has_answered_so(&self, place: &Place) -> bool {
        lock(&self.state).index.has_key_of(place)
    }

    /// Each from memory or else from the store, until the bound is reached.
    pub async fn bodies(&self, ids: &[Stamp]) -> Vec<Option<Raw>> {
        let mut bodies: Vec<_> = ids.iter().map(|&id| lock(&self.state).bodies.get(id)).collect();
        let missing: Vec<_> =
            ids.iter().zip(&bodies).filter(|(_, body)| body.is_none()).map(|(id, _)| *id).collect();
        if !missing.is_empty() && self.store.keeps_text() {
            let read =
                self.store.run_bodies(missing, MOST_RECALLED_BYTES).await.unwrap_or_default();
            let mut read: HashMap<_, _> = read.into_iter().collect();
            ids.iter()
                .zip(&mut bodies)
                .for_each(|(id, body)| *body = body.take().or_else(|| read.remove(id)));
        }
        let mut bytes = 0;
        for body in &mut bodies {
            body.take_if(|_| bytes >= MOST_RECALLED_BYTES);
            bytes += body.as_ref().map_or(0, |body| body.as_str().len());
        }
        let mut state = lock(&self.state);
        // The newest last, so that they are the last to be pushed out.
        let kept =
            ids.iter().zip(&bodies).rev().filter_map(|(id, body)| Some((*id, body.clone()?)));
        kept.for_each(|(id, body)| state.bodies.put_unless_newer(id, body));
        bodies
    }

    /// Changes the record of a run that has ended, if it still is `old`. This is what lets only
    /// one of two requests answer a question.
    pub fn amend(&self, id: Stamp, old: Option<&Raw>, body: Raw) -> bool {
        let mut state = lock(&self.state);
        let place = state
            .index
            .get(id)
            .filter(|_| old.is_none_or(|old| state.bodies.get(id).as_ref() == Some(old)));
        place
            .inspect(|&place| {
                self.save(
                    &mut state,
                    id,
                    Head { place: Some(place), ..Head::default() },
                    Some(body),
                )
            })
            .is_some()
    }

    /// Keeps something other than a run, for as long as runs are kept. [`Self::bodies`] reads it.
    pub fn keep_document<'a>(
        &self,
        id: Stamp,
        body: Raw,
        owner: &str,
        names: impl Iterator<Item = &'a str>,
    ) {
        let (mut state, names): (_, Vec<_>) =
            (lock(&self.state), names.map(|name| Names::hash(owner, name)).collect());
        names.iter().for_each(|&name| state.names.add(name, id));
        self.save(&mut state, id, Head { names, ..Head::default() }, Some(body.compact()));
    }

    pub fn document_named(&self, owner: &str, name: &str) -> Option<Stamp> {
        lock(&self.state).names.get(Names::hash(owner, name))
    }

    /// Forgets what these runs or documents hold. A run keeps its place, which makes a twin doubtful.
    pub async fn erase(&self, ids: &[Stamp]) {
        self.loaded().await;
        for &id in ids {
            let mut state = lock(&self.state);
            state.bodies.remove(id);
            let head = Head { place: state.index.get(id), ..Head::default() };
            self.save(&mut state, id, head, None);
        }
        self.sync().await;
    }

    /// Waits until what has been saved is on disk, or has failed to get there.
    pub async fn sync(&self) {
        if self.store.keeps_text() {
            let _ = self.store.sync().await;
        }
    }

    fn save(&self, state: &mut State, id: Stamp, head: Head, body: Option<Raw>) {
        state.bodies.are_on_disk = self.store.has_every_run();
        body.iter().for_each(|body| state.bodies.put(id, body.clone()));
        self.store.save_run(id, RunRow { head: head.to_raw(), body });
    }

    pub async fn loaded(&self) {
        let _ = self.is_loaded.subscribe().wait_for(|is_loaded| *is_loaded).await;
    }
}

/// An assistant's message that one of our runs wrote.
pub struct Recognised {
    pub at: usize,
    pub id: Stamp,
    pub has_record: bool,
}

impl Ticket {
    /// Whether a repeat of the request must get this very answer, even if no tool ran.
    pub fn is_idempotent(&self) -> bool {
        self.attempt.mark.is_idempotent()
    }

    pub fn note_failure(&mut self) {
        self.attempt.has_failed = true;
    }

    /// Notes how far the run has come, for a retry that follows a hang-up.
    pub fn checkpoint(&mut self, body: Raw) {
        let head = self.unfinished_head();
        self.memory.save(&mut lock(&self.memory.state), self.id, head, Some(body));
    }

    /// The same, for a retry that follows a crash, after which only the disk knows anything.
    pub fn insure(&mut self, body: impl FnOnce() -> Raw) {
        let head = self.unfinished_head();
        if self.memory.store.keeps_text() {
            self.memory.store.save_run(self.id, RunRow { head: head.to_raw(), body: Some(body()) });
        }
    }

    fn unfinished_head(&mut self) -> Head {
        self.attempt = self.attempt.unfinished(Stamp::now(), true);
        Head { attempt: Some(self.attempt), ..Head::default() }
    }

    /// Ends the run. `is_replayed` says whether a late retry is to get it rather than run anew.
    pub fn finish(&mut self, place: Option<Place>, body: Option<Raw>, is_replayed: bool) {
        self.attempt = self.attempt.finished(Stamp::now(), is_replayed);
        let mut state = lock(&self.memory.state);
        let place = place.map(|place| state.index.place_new(self.id, place, body.is_some()));
        if place.is_some() || is_replayed {
            self.memory.save(
                &mut state,
                self.id,
                Head { place, attempt: is_replayed.then_some(self.attempt), names: Vec::new() },
                body,
            );
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let attempt = match self.attempt.is_finished {
            true => self.attempt,
            false => self.attempt.unfinished(Stamp::now(), self.attempt.has_record),
        };
        lock(&self.memory.state).attempts.rest(self.id, attempt, Stamp::now());
        self.memory.attempt_ended.notify_waiters();
    }
}
