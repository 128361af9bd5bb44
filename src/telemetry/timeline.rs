//! A run as a list of steps in time.

use serde::Serialize;
use utoipa::ToSchema;

use crate::store::{Micros, Summary, Tokens, Verdict};

#[derive(Clone)]
pub struct Timeline {
    pub summary: Summary,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = TimelineStep)]
pub struct Step {
    #[serde(flatten)]
    pub(super) detail: Detail,
    /// From the start of the run, without the time between its requests.
    pub(super) start_ms: Micros,
    pub(super) elapsed_ms: Micros,
    pub(super) status: Verdict,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[schema(as = TimelineDetail)]
pub enum Detail {
    /// The model is asked.
    Round(Round),
    Call(Call),
    /// Calls wait for approval.
    Wait,
    /// The client has sent the request again, and the run goes on.
    Resume,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = TimelineRound)]
pub struct Round {
    pub upstream: String,
    /// The upstream's name for it.
    pub model: String,
    /// From the start of the round to its first text or reasoning.
    pub first_output_ms: Option<Micros>,
    pub finish_reason: Option<String>,
    pub tokens: Option<Tokens>,
    pub sent_bytes: usize,
    /// The part of `sent_bytes` that described toolmux's tools.
    pub tool_bytes: usize,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = TimelineCall)]
pub struct Call {
    /// What the model called it.
    pub name: String,
    /// Null for a tool that is toolmux's own, or nobody's.
    pub server: Option<String>,
    pub tool: Option<String>,
    /// The first 2 KiB of their JSON, with secrets masked. Null when no text is kept.
    pub arguments: Option<String>,
    /// Its first 1000 bytes, likewise.
    pub result: Option<String>,
    /// The size of the whole result, as it was sent to the model.
    pub result_bytes: usize,
}

impl Timeline {
    /// Puts what earlier requests did for the same run in front.
    pub(super) fn after(mut self, mut earlier: Self) -> Self {
        self.summary.add_earlier(&earlier.summary);
        resume(&mut earlier.steps, earlier.summary.elapsed, self.steps);
        Self { summary: self.summary, steps: earlier.steps }
    }

    pub fn steps_left_out(&self) -> usize {
        let counted = self
            .steps
            .iter()
            .filter(|step| matches!(step.detail, Detail::Round(_) | Detail::Call(_)));
        ((self.summary.rounds + self.summary.calls) as usize).saturating_sub(counted.count())
    }

    pub(super) fn drop_text(&mut self) {
        for step in &mut self.steps {
            if let Detail::Call(call) = &mut step.detail {
                (call.arguments, call.result) = (None, None);
                // The name of a tool that does not exist is whatever the model wrote.
                if call.server.is_none() && step.status == Verdict::Invalid {
                    call.name.clear();
                }
            }
        }
    }
}

/// Adds the steps of a request that took up the run when it had lasted for `at`.
pub fn resume(steps: &mut Vec<Step>, at: Micros, later: Vec<Step>) {
    steps.push(Step {
        detail: Detail::Resume,
        start_ms: at,
        elapsed_ms: Micros(0),
        status: Verdict::Ok,
    });
    steps.extend(
        later.into_iter().map(|step| Step { start_ms: Micros(at.0 + step.start_ms.0), ..step }),
    );
}
