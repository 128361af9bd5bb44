//! Keeps idle connections for a while.

use std::sync::{Arc, Mutex, Weak};
use std::{task::Context, time::Duration};

use tokio::time::{Instant, sleep};

use super::Connection;
use crate::sync::lock;

const MOST_IDLE: usize = 64;

pub struct Pool {
    keep_idle: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<(Connection, Instant)>,
    is_swept: bool,
}

impl Pool {
    pub fn new(keep_idle: Duration) -> Self {
        Self { keep_idle, state: Mutex::default() }
    }

    pub fn take(&self, context: &mut Context<'_>) -> Option<Connection> {
        loop {
            let (mut connection, since) = lock(&self.state).idle.pop()?;
            // Lets it notice that the other end has closed.
            connection.drive(context);
            if connection.sender.is_ready() && since.elapsed() < self.keep_idle {
                return Some(connection);
            }
        }
    }

    pub fn put(self: &Arc<Self>, connection: Connection) {
        let mut state = lock(&self.state);
        if state.idle.len() < MOST_IDLE && !connection.sender.is_closed() {
            state.idle.push((connection, Instant::now()));
            if !std::mem::replace(&mut state.is_swept, true) {
                tokio::spawn(sweep(Arc::downgrade(self), self.keep_idle));
            }
        }
    }
}

/// Closes connections that have expired, and ends when none is left, so an idle daemon sleeps.
async fn sweep(pool: Weak<Pool>, keep_idle: Duration) {
    loop {
        sleep(keep_idle).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = lock(&pool.state);
        state.idle.retain(|(_, since)| since.elapsed() < keep_idle);
        state.is_swept = !state.idle.is_empty();
        if !state.is_swept {
            return;
        }
    }
}
