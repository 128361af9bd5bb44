//! Decides when a stopped server is started again.
//!
//! Invariant: no I/O and no clock. It never gives up.

use std::time::Duration;

use crate::backoff::Backoff;

const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(60) };
/// A run this long shows that earlier failures are over.
const STABLE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct RestartPolicy {
    failures: u32,
}

impl RestartPolicy {
    pub fn delay_after(&mut self, was_ready_for: Duration) -> Duration {
        let earlier = if was_ready_for >= STABLE { 0 } else { self.failures };
        self.failures = earlier.saturating_add(1);
        earlier.checked_sub(1).map_or(Duration::ZERO, |waits| BACKOFF.delay(waits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_restart_is_immediate_and_later_ones_slow_to_a_minute_for_ever() {
        let mut policy = RestartPolicy::default();
        let delays: Vec<_> =
            (0..10_000).map(|_| policy.delay_after(Duration::from_secs(1))).collect();

        assert_eq!(delays[0], Duration::ZERO);
        assert!(delays[..8].is_sorted());
        assert!(delays[8..].iter().all(|delay| (45.0..=60.0).contains(&delay.as_secs_f64())));
        assert_ne!(delays[100], delays[101]);
    }

    #[test]
    fn a_stable_run_forgives_earlier_failures() {
        let mut policy = RestartPolicy::default();
        for _ in 0..20 {
            policy.delay_after(Duration::ZERO);
        }

        assert_eq!(policy.delay_after(STABLE), Duration::ZERO);
        assert!(policy.delay_after(Duration::ZERO) <= BACKOFF.first);
    }
}
