//! Tells a repeat of a request from a new request that reads the same.
//!
//! Invariant: no I/O and no clock. A run is worked on by one request at a time, and each attempt
//! is taken over by at most one retry, so identical requests in a batch share nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_128;

use super::visible::digest;
use crate::json::encode_struct;
use crate::store::{DAY, Stamp};

/// In each queue.
const MOST_ATTEMPTS: usize = 10_000;
/// Longer than an SDK obeys a `Retry-After`.
const RESUMABLE_FOR: Duration = Duration::from_secs(600);
/// A reply that crossed with the client's timeout is asked for again within the SDK's backoff.
const REPLAYABLE_FOR: Duration = Duration::from_secs(15);

/// Not every client marks its retries, so for this long a failed run goes to any repeat.
const FAILED_FOR: Duration = Duration::from_secs(60);

/// What identifies a request among its repeats.
#[derive(Clone, Copy, Deserialize)]
pub struct RequestMark {
    key: u128,
    content: u128,
    /// The SDK's count of its retries, or `None` under an `Idempotency-Key`.
    retries: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
#[error("This `Idempotency-Key` was used for a different request. Give each request its own.")]
pub struct KeyReused;

impl RequestMark {
    /// `sender` is all that two requests must have in common besides their bodies.
    pub fn new(sender: u128, body: &[u8], idempotency_key: Option<&[u8]>, retries: u32) -> Self {
        let content = xxh3_128(body);
        let key =
            digest([&sender.to_le_bytes(), idempotency_key.unwrap_or(&content.to_le_bytes())]);
        Self { key, content, retries: idempotency_key.is_none().then_some(retries) }
    }

    pub(super) fn may_be_repeat(&self) -> bool {
        self.retries != Some(0)
    }

    pub(super) fn is_idempotent(&self) -> bool {
        self.retries.is_none()
    }

    fn follows(&self, earlier: &Self) -> bool {
        self.is_idempotent() || self.retries > earlier.retries
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Attempt {
    pub mark: RequestMark,
    pub is_finished: bool,
    pub has_record: bool,
    #[serde(skip)]
    pub has_failed: bool,
    expires: Stamp,
}

encode_struct!(RequestMark { key, content, retries });
encode_struct!(Attempt { mark, is_finished, has_record, expires; has_failed });

impl Attempt {
    /// One for each lifetime, so that those that last long never push out those that do not.
    fn queue(&self) -> usize {
        if self.mark.is_idempotent() { 2 } else { self.is_finished.into() }
    }

    pub fn unfinished(self, now: Stamp, has_record: bool) -> Self {
        Self {
            is_finished: false,
            has_record,
            expires: now.after(if self.mark.is_idempotent() { DAY } else { RESUMABLE_FOR }),
            ..self
        }
    }

    pub fn finished(self, now: Stamp, is_replayed: bool) -> Self {
        let span = if self.mark.is_idempotent() { DAY } else { REPLAYABLE_FOR };
        Self {
            is_finished: true,
            has_record: is_replayed,
            expires: if is_replayed { now.after(span) } else { Stamp(0) },
            ..self
        }
    }
}

pub enum Claim {
    Taken(Stamp, Attempt),
    /// The attempt that this repeats is still at work.
    Busy,
}

#[derive(Default)]
pub struct Attempts {
    live: BTreeMap<(u128, Stamp), RequestMark>,
    resting: BTreeMap<(u128, Stamp), Attempt>,
    by_expiry: [BTreeSet<(Stamp, u128, Stamp)>; 3],
    /// Those that failed after running tools, and until when that counts.
    failed: BTreeMap<(u128, Stamp), Stamp>,
}

impl Attempts {
    pub fn forget_expired(&mut self, now: Stamp) {
        while let Some((_, key, id)) = self.by_expiry.iter().find_map(|queue| {
            queue.first().copied().filter(|first| first.0 <= now || queue.len() > MOST_ATTEMPTS)
        }) {
            self.take(key, id);
        }
    }

    pub fn claim(&mut self, mark: RequestMark, now: Stamp) -> Result<Claim, KeyReused> {
        self.forget_expired(now);
        let same = (mark.key, Stamp(0))..=(mark.key, Stamp::MAX);
        let earlier = if mark.may_be_repeat() {
            let resting =
                self.resting.range(same.clone()).filter(|(_, attempt)| mark.follows(&attempt.mark));
            let best = resting.max_by_key(|(_, attempt)| (!attempt.is_finished, attempt.expires));
            let live = self.live.range(same).map(|(_, live)| live).find(|live| mark.follows(live));
            if live
                .or(best.map(|(_, attempt)| &attempt.mark))
                .is_some_and(|other| other.content != mark.content)
            {
                return Err(KeyReused);
            }
            // The hang-up of the attempt before this one may just not have been noticed yet.
            if live.is_some() && best.is_none_or(|(_, attempt)| attempt.is_finished) {
                return Ok(Claim::Busy);
            }
            best.map(|(&(_, id), _)| id)
        } else {
            self.failed.range(same).find(|(_, until)| now < **until).map(|(&(_, id), _)| id)
        };
        let earlier = earlier.and_then(|id| Some((id, self.take(mark.key, id)?)));
        let fresh = || {
            (
                Stamp::unique(),
                Attempt {
                    mark,
                    is_finished: false,
                    has_record: false,
                    has_failed: false,
                    expires: now,
                },
            )
        };
        let (id, attempt) = earlier.unwrap_or_else(fresh);
        self.live.insert((mark.key, id), mark);
        Ok(Claim::Taken(id, Attempt { mark, has_failed: false, ..attempt }))
    }

    /// Nobody is working on the run any more.
    pub fn rest(&mut self, id: Stamp, attempt: Attempt, now: Stamp) {
        let key = attempt.mark.key;
        self.live.remove(&(key, id));
        if attempt.expires > Stamp(0) {
            self.take(key, id);
            self.by_expiry[attempt.queue()].insert((attempt.expires, key, id));
            self.resting.insert((key, id), attempt);
            self.failed.extend(
                (attempt.has_failed && attempt.has_record)
                    .then(|| ((key, id), now.after(FAILED_FOR))),
            );
        }
    }

    fn take(&mut self, key: u128, id: Stamp) -> Option<Attempt> {
        let attempt = self.resting.remove(&(key, id))?;
        self.failed.remove(&(key, id));
        self.by_expiry[attempt.queue()].remove(&(attempt.expires, key, id));
        Some(attempt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_finds_its_run_however_many_others_are_kept_for_longer() {
        let (mut attempts, now) = (Attempts::default(), Stamp::now());
        let mut ask = |mark, is_finished| {
            let Ok(Claim::Taken(id, attempt)) = attempts.claim(mark, now) else { panic!() };
            let ended = [attempt.unfinished(now, true), attempt.finished(now, true)];
            attempts.rest(id, ended[usize::from(is_finished)], now);
            id
        };
        for other in (0..=MOST_ATTEMPTS).map(usize::to_le_bytes) {
            ask(RequestMark::new(0, b"keyed", Some(&other), 0), true);
            ask(RequestMark::new(0, &other, None, 0), false);
        }

        for (body, is_finished) in [(b"left", false), (b"lost", true)] {
            let first = ask(RequestMark::new(0, body, None, 0), is_finished);
            assert_eq!(ask(RequestMark::new(0, body, None, 1), true), first);
        }
    }
}
