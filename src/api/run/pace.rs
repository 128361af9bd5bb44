//! Lets the events of a very fast stream gather, because a write costs more than an event does.
//!
//! Only a stream that has kept up thousands of events a second is held, and for a millisecond or
//! two, which is less than any screen can show.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

const HURRIED_GAP: Duration = Duration::from_micros(250);
const HURRIED_WRITES: u32 = 16;
const PAUSE: Duration = Duration::from_millis(1);

pub struct Pace {
    last_write: Instant,
    hurried: u32,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    pub fn new() -> Self {
        Self { last_write: Instant::now(), hurried: 0, pause: None }
    }

    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(context));
            self.pause = None;
        }
        Poll::Ready(())
    }

    pub fn wrote(&mut self) {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_write, now);
        self.hurried = if gap < HURRIED_GAP { self.hurried + 1 } else { 0 };
        if self.hurried >= HURRIED_WRITES {
            self.pause = Some(Box::pin(sleep(PAUSE)));
        }
    }
}
