//! Says why a run failed, for readers who may see more or less of it.

use crate::orchestrator::Cause;
use crate::upstream::{Fault, UpstreamError};
use crate::wording::excerpt;

const QUOTE_BYTES: usize = 1000;

pub struct Failure {
    /// One of few words, or an upstream's status code.
    pub kind: String,
    /// It quotes nobody, so it may be logged.
    pub reason: String,
    /// What the upstream said, which may repeat the prompt.
    pub quote: Option<String>,
}

impl Failure {
    pub fn of(cause: &Cause) -> Self {
        let plain = |kind: &str, reason: String| Self { kind: kind.into(), reason, quote: None };
        match cause {
            Cause::Upstream(error @ UpstreamError { upstream, fault }) => match fault {
                Fault::Refused(refusal) => {
                    let kind = refusal
                        .status
                        .map_or("refused".into(), |status| status.as_str().to_owned());
                    Self {
                        reason: format!("The upstream `{upstream}` refused the request ({kind})."),
                        quote: Some(excerpt(&refusal.message, QUOTE_BYTES).into()),
                        kind,
                    }
                }
                Fault::Unusable(what) => Self {
                    kind: "upstream_error".into(),
                    reason: format!("The upstream `{upstream}` sent a reply that cannot be used."),
                    quote: Some(excerpt(what, QUOTE_BYTES).into()),
                },
                Fault::Silent(_) => plain("timeout", error.to_string()),
                Fault::Unreachable(_) => plain("unreachable", error.to_string()),
                _ => plain("upstream_error", error.to_string()),
            },
            Cause::Unapproved(denial) => plain("approval_required", denial.to_string()),
            Cause::KeyReused(error) => plain("idempotency_key_reused", error.to_string()),
            Cause::UnknownApproval => {
                plain("approval_not_found", "It answers a question that is not open.".into())
            }
            Cause::Forgotten => plain("run_forgotten", "The record of the run is gone.".into()),
        }
    }
}
