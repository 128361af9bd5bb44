//! What a client asks for, and under which terms.

use std::time::Duration;

use super::Vetting;
use super::fit::Budget;
use super::offer::{Offer, Terms};
use crate::config::{Approver, Limits, ToolSearch};

use crate::memory::{RequestMark, Scope};
use crate::net::Via;
use crate::toolbox::{Caller, Selection, Toolbox};
use crate::transcript::{Message, Prompt};
use crate::upstream::Route;

pub struct Task {
    /// The model, and then its fallbacks.
    pub routes: Vec<Route>,
    pub via: Via,
    pub prompt: Prompt,
    pub messages: Vec<Message>,
    pub selection: Selection,
    pub caller: Caller,
    pub policy: Policy,
    /// Whose conversation this is. `None` if it is neither remembered nor to be.
    pub scope: Option<Scope>,
    /// Whether results may go to upstreams that have not seen them.
    pub shares_memory: bool,
    /// `None` if a repeat of the request may just run again.
    pub mark: Option<RequestMark>,
}

pub struct Policy {
    pub limits: Limits,
    pub approver: Approver,
    pub question_lifetime: Duration,
    pub shows_activity: bool,
    pub vetting: Option<Vetting>,
    /// Of our tools, in the whole run.
    pub max_calls: Option<usize>,
    /// Whether the servers' own words go in the system prompt.
    pub adds_instructions: bool,
    pub tool_search: ToolSearch,
    pub code_mode: bool,
}

impl Task {
    /// The tools of ours that the loop would offer now, to a model of unknown size.
    pub fn offer(&self, toolbox: &Toolbox) -> Offer {
        self.offer_within(Budget::new(None, &self.policy.limits), toolbox)
    }

    pub(super) fn offer_within(&self, budget: Budget, toolbox: &Toolbox) -> Offer {
        let Self { prompt, policy, selection, .. } = self;
        let selection = if self.routes[0].takes_tools() { selection } else { &Selection::NONE };
        Offer::new(
            toolbox.catalog(),
            Terms { prompt, policy, selection, budget, left_out: &[], has_cut_results: false },
        )
    }
}
