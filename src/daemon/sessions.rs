//! The dashboard's sessions, and the tickets that open them.
//!
//! Invariant: both live in memory only and hang on the owner key, so they end with the daemon and
//! with a change of that key.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::config::random_token;
use crate::sync::lock;

pub const TICKET_LIFE: Duration = Duration::from_secs(2 * 60);
pub const SESSION_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Of tickets, and of sessions. One more pushes out the oldest.
const MOST: usize = 32;

#[derive(Default)]
pub struct Sessions(Mutex<State>);

#[derive(Default)]
struct State {
    /// With the session that each has opened.
    tickets: Passes<Option<Seal>>,
    sessions: Passes<()>,
}

/// What is kept of a secret. Comparing these tells nothing about the secret by its timing.
#[derive(Clone, Copy, PartialEq)]
struct Seal([u8; 32]);

#[derive(Default)]
struct Passes<T>(VecDeque<Pass<T>>);

struct Pass<T> {
    seal: Seal,
    expires: Instant,
    note: T,
}

impl Sessions {
    pub fn issue_ticket(&self, owner_key: &str) -> String {
        lock(&self.0).tickets.issue(owner_key, TICKET_LIFE).0
    }

    /// Trades a ticket for a session's token.
    ///
    /// A link can be seen, on a screen or in a command line. If its ticket comes a second time,
    /// either comer may be the thief, so the session that it opened ends too.
    pub fn redeem(&self, owner_key: &str, ticket: &[u8]) -> Option<String> {
        let State { tickets, sessions } = &mut *lock(&self.0);
        let opened = tickets.find(Seal::of(owner_key, ticket))?;
        if let Some(session) = *opened {
            sessions.remove(session);
            return None;
        }
        let (token, session) = sessions.issue(owner_key, SESSION_LIFE);
        *opened = Some(session);
        Some(token)
    }

    pub fn open(&self, owner_key: &str) -> String {
        lock(&self.0).sessions.issue(owner_key, SESSION_LIFE).0
    }

    pub fn is_open(&self, owner_key: &str, token: &[u8]) -> bool {
        lock(&self.0).sessions.find(Seal::of(owner_key, token)).is_some()
    }

    pub fn close(&self, owner_key: &str, token: &[u8]) {
        lock(&self.0).sessions.remove(Seal::of(owner_key, token));
    }
}

impl Seal {
    fn of(owner_key: &str, secret: &[u8]) -> Self {
        Self(
            Sha256::new()
                .chain_update(Sha256::digest(owner_key))
                .chain_update(secret)
                .finalize()
                .into(),
        )
    }
}

impl<T: Default> Passes<T> {
    fn issue(&mut self, owner_key: &str, life: Duration) -> (String, Seal) {
        let secret = random_token();
        let seal = Seal::of(owner_key, secret.as_bytes());
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back(Pass { seal, expires: Instant::now() + life, note: T::default() });
        (secret, seal)
    }

    fn find(&mut self, seal: Seal) -> Option<&mut T> {
        let pass = self.0.iter_mut().find(|pass| pass.seal == seal)?;
        (Instant::now() < pass.expires).then_some(&mut pass.note)
    }

    fn remove(&mut self, seal: Seal) {
        self.0.retain(|pass| pass.seal != seal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ticket_expires_long_before_a_session() {
        let sessions = Sessions::default();
        let (ticket, token) = (sessions.issue_ticket("key"), sessions.open("key"));

        tokio::time::advance(TICKET_LIFE).await;
        assert_eq!(sessions.redeem("key", ticket.as_bytes()), None);
        assert!(sessions.is_open("key", token.as_bytes()));

        tokio::time::advance(SESSION_LIFE - TICKET_LIFE).await;
        assert!(!sessions.is_open("key", token.as_bytes()));
    }

    #[test]
    fn one_session_too_many_ends_the_oldest() {
        let sessions = Sessions::default();
        let tokens: Vec<_> = (0..=MOST).map(|_| sessions.open("key")).collect();

        assert!(!sessions.is_open("key", tokens[0].as_bytes()));
        assert!(sessions.is_open("key", tokens[1].as_bytes()));
    }
}
