//! Decides whether, and when, a round that has produced nothing is asked for again.

use std::time::Duration;

use super::{Fault, Refusal};
use crate::backoff::Backoff;

const MOST_RETRIES: u32 = 2;
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(400), longest: Duration::from_secs(5) };
/// A longer `Retry-After` is passed on, for the client to decide.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The names of passing errors inside a stream, where there is no status.
const PASSING: [&str; 6] = [
    "server_error",
    "rate_limit_exceeded",
    "overloaded_error",
    "api_error",
    "rate_limit_error",
    "timeout_error",
];

#[derive(Default)]
pub struct Retries {
    made: u32,
    has_slipped: bool,
}

impl Retries {
    /// Waits until the next try is due, or gives the fault back if there is none.
    pub async fn wait_after(&mut self, fault: Fault) -> Result<(), Fault> {
        let Some(delay) = self.delay(&fault) else { return Err(fault) };
        tracing::debug!(delay_ms = delay.as_millis(), "asking the upstream again");
        match is_slip(&fault) {
            true => self.has_slipped = true,
            false => self.made += 1,
        }
        tokio::time::sleep(delay).await;
        Ok(())
    }

    fn delay(&self, fault: &Fault) -> Option<Duration> {
        let asked_for = match fault {
            Fault::Unreachable(_) | Fault::Cut(_) => None,
            _ if is_slip(fault) => return (!self.has_slipped).then_some(Duration::ZERO),
            // llama.cpp reports a schema that it cannot take as a fault of its own.
            Fault::Refused(_) if fault.may_be_about_schemas() => return None,
            Fault::Refused(refusal) if is_passing(refusal) => refusal.retry_after,
            _ => return None,
        };
        let delay = asked_for.unwrap_or_else(|| BACKOFF.delay(self.made));
        (self.made < MOST_RETRIES && delay <= LONGEST_WAIT).then_some(delay)
    }
}

/// The model slipped, not the request, and may well get it right the next time.
fn is_slip(fault: &Fault) -> bool {
    let Fault::Refused(refusal) = fault else { return false };
    let code = refusal.details.get("code").and_then(|code| code.as_str());
    matches!(code, Some("tool_use_failed" | "output_parse_failed"))
}

fn is_passing(refusal: &Refusal) -> bool {
    let names = |word: &str| refusal.details.values().any(|detail| detail == word);
    refusal.should_retry.unwrap_or_else(|| match refusal.status.map(|status| status.as_u16()) {
        Some(429) => !names("insufficient_quota"),
        Some(status) => matches!(status, 408 | 409 | 500 | 502..=504 | 520..),
        None => PASSING.into_iter().any(names),
    })
}
