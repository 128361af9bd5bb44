//! What a client asks for, and under which terms.

use std::{sync::Arc, time::Duration};

use super::{Vetting, offer::Offer};
use crate::config::{Approver, Limits};

use crate::memory::{RequestMark, Scope};
use crate::net::Via;
use crate::toolbox::{Caller, Selection, Toolbox};
use crate::transcript::{Message, Prompt, ToolList};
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
}

impl Task {
    /// The tools of ours that the loop would offer now.
    pub fn offer(&self, toolbox: &Toolbox) -> Arc<ToolList> {
        Offer::new(toolbox.catalog(), &self.prompt, &self.selection, &self.routes[0], &[]).tools
    }
}
