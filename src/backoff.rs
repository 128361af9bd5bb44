//! How long to wait before trying something again.
//!
//! Invariant: no I/O and no clock. The caller counts the failures and does the waiting.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Doubles with each `earlier` wait. Up to a quarter is taken off at random, so that things
    /// that failed together do not return together.
    pub fn delay(self, earlier: u32) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.longest);
        full.mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
