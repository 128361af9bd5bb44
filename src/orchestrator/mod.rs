//! The tool loop: asks the model, runs the calls that it makes, and asks again.
//!
//! Invariant: there is one loop, and it knows no API, neither the one served nor the upstream's.
//! It runs only while its events are being read, so a client that hangs up ends it: nothing new
//! starts, running calls are cancelled, and the run is kept for a retry to resume.

mod calls;
mod consent;
mod fit;
mod flow;
mod kept;
mod lanes;
mod offer;
mod question;
mod recall;
mod record;
mod relay;
mod remedy;
mod render;
mod report;
mod run;
mod scripted;
mod step;
mod task;

use std::sync::Arc;

use tokio_stream::Stream;

pub use consent::Vetting;
pub use report::{CallStatus, Report};
pub use step::{CallHead, Step};
pub use task::{Policy, Task};

use crate::json::{Object, Raw};
use crate::memory::{Earlier, KeyReused, Memory};
use crate::store::Stamp;
use crate::toolbox::{Caller, Denial, Toolbox};
use crate::transcript::{Call, Delta};
use crate::upstream::UpstreamError;
use flow::Flow;
use kept::Kept;
use record::Record;

/// How a stream tells [`Event::NoLongerWaiting`].
pub const NO_LONGER_WAITING: &str = "no longer waiting";

/// What a client is told. A plain reply is a fold over the events that a streamed one sends.
pub enum Event {
    /// The request as such is good: an upstream has taken a round, or an earlier run goes on.
    Accepted,
    Delta(Delta),
    /// For approval: says of what, and from whom.
    Waiting(String),
    /// The owner has answered.
    NoLongerWaiting,
    Step(Step),
    /// A step of an earlier attempt at the same request.
    Recap(Step),
    /// The last event.
    Finished(Box<Outcome>),
}

pub struct Outcome {
    pub finish_reason: String,
    /// Calls of the client's own tools.
    pub calls: Vec<Call>,
    /// Calls of ours that wait for the client's approval.
    pub questions: Vec<CallHead>,
    /// Summed over the rounds.
    pub usage: Option<Raw>,
    pub message_extras: Object,
    pub reply_extras: Object,
    pub report: Option<Report>,
}

#[derive(Debug)]
pub struct RunError {
    pub cause: Box<Cause>,
    /// The calls made before the failure.
    pub report: Option<Report>,
}

#[derive(Debug)]
pub enum Cause {
    Upstream(UpstreamError),
    /// A call needed a person, and nobody answered.
    Unapproved(Denial),
    KeyReused(KeyReused),
    UnknownApproval,
    /// The request repeats one that ran tools, and what they did is no longer known.
    Forgotten,
}

impl Cause {
    fn after(self, record: &Record) -> RunError {
        RunError { cause: self.into(), report: record.report.clone().if_any() }
    }
}

/// The id of the task's run, which a repeat of the request shares, and its events.
pub async fn start(
    toolbox: &Arc<Toolbox>,
    memory: &Arc<Memory>,
    task: Task,
) -> Result<(Stamp, impl Stream<Item = Result<Event, RunError>> + Unpin + use<>), RunError> {
    let refuse = |cause| RunError { cause: Box::new(cause), report: None };
    let (ticket, earlier) = match task.mark {
        Some(mark) => memory
            .begin(mark)
            .await
            .map(|(ticket, earlier)| (Some(ticket), earlier))
            .map_err(|reused| refuse(Cause::KeyReused(reused)))?,
        None => (None, Earlier::Nothing),
    };
    let record = match earlier {
        Earlier::Nothing => Record::default(),
        Earlier::Run(body) => body.parse().map_err(|_| refuse(Cause::Forgotten))?,
        Earlier::Forgotten => return Err(refuse(Cause::Forgotten)),
    };
    let id = ticket.as_ref().map_or_else(Stamp::unique, |ticket| ticket.id);
    let caller = Arc::new(Caller { run: Some(id), ..task.caller.clone() });
    let flow = Box::new(Flow { toolbox: toolbox.clone(), memory: memory.clone(), task, caller });
    Ok((id, Box::pin(flow.events(Box::new(Kept::own(record, ticket))))))
}
