//! Runs a model's script. Each of its calls comes to the door like any other.

use std::time::Duration;

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use super::calls::{Batch, Failure};
use super::lanes::{self, Progress};
use super::report::CallReport;
use super::{CallHead, Event, Step, render};
use crate::json::Raw;
use crate::mcp::ToolResult;
use crate::script::{self, Limits, Reply, SCRIPT_TOOL, Script};
use crate::toolbox::{Admission, Denial, Entry};

/// Of a call's result, for whoever watches. The model gets none of it.
const SHOWN_BYTES: usize = 2000;

impl<'a> Batch<'a> {
    /// Answers the open call at `at`.
    pub(super) fn run_script<'b>(
        &'b mut self,
        at: usize,
        arguments: Raw,
    ) -> impl Stream<Item = Result<Event, Denial>> + use<'a, 'b> {
        try_stream! {
            let (started, outer) = (Instant::now(), self.kept.record.open[at].call.id.clone());
            let outcome = match self.start_script(&arguments).await {
                Err(why) => Err(why),
                Ok(mut script) => loop {
                    let calls = match script.next().await {
                        script::Event::Calls(calls) => calls,
                        script::Event::Done(outcome) => break outcome,
                    };
                    let (mut heads, mut permits, mut petitions) = (Vec::new(), Vec::new(), Vec::new());
                    for (place, call) in calls.iter().enumerate() {
                        let (head, admission) = self.admit_from_script(&outer, call).await;
                        match admission {
                            Ok(Admission::Granted(permit)) => permits.push((place, permit)),
                            Ok(Admission::NeedsPerson(petition)) => petitions.push((place, petition)),
                            Err(failure) => script.answer(call.id, self.end_from_script(&head, Err(failure), Duration::ZERO)),
                        }
                        heads.push(head);
                    }
                    let mut progress = Box::pin(lanes::dispatch(self.toolbox, permits, petitions));
                    loop {
                        for event in std::mem::take(&mut self.untold) {
                            yield event;
                        }
                        match progress.next().await.transpose()? {
                            None => break,
                            Some(Progress::Waiting(notice)) => self.tell_wait(notice),
                            Some(Progress::NoLongerWaiting) => self.untold.push(Event::NoLongerWaiting),
                            Some(Progress::Started(place)) => self.tell(Step::Calling(heads[place].clone().into())),
                            Some(Progress::Done(place, outcome, elapsed)) => {
                                script.answer(calls[place].id, self.end_from_script(&heads[place], outcome.map_err(Failure::from), elapsed));
                            }
                        }
                    }
                },
            };
            self.settle(at, Ok(render::own_result(outcome)), started.elapsed());
        }
    }

    async fn start_script(&self, arguments: &Raw) -> Result<Script, String> {
        let code = arguments.object().and_then(|arguments| arguments.read("code"));
        let code = code.ok_or_else(|| format!("{SCRIPT_TOOL} takes `code`, as a string."))?;
        let left =
            self.policy.max_calls.unwrap_or(usize::MAX).saturating_sub(
                self.kept.record.report.calls.len() + self.kept.record.open.len() - 1,
            );
        Script::start(
            code,
            Limits { calls: left.min(Limits::default().calls), ..Limits::default() },
        )
        .await
    }

    async fn admit_from_script(
        &self,
        outer: &str,
        call: &script::Call,
    ) -> (CallHead, Result<Admission, Failure>) {
        let name = format!("{}.{}", call.server, call.tool);
        let entry = self.offer.shelf.resolve(&name);
        let head = CallHead::new(
            &format!("{outer}.{}", call.id),
            &name,
            entry.as_ref().ok().copied(),
            &call.arguments,
        );
        let admission = async {
            let entry = entry.map_err(Failure::advice)?;
            entry.check(&call.arguments, self.offer.budget.result).map_err(Failure::Invalid)?;
            let admission = self.toolbox.admit(entry, &call.arguments, self.caller).await?;
            match self.is_for_client(entry, matches!(admission, Admission::NeedsPerson(_))) {
                true => Err(ask_directly(entry)),
                false => Ok(admission),
            }
        };
        (CallHead { is_in_script: true, ..head }, admission.await)
    }

    /// Gives what the script gets.
    fn end_from_script(
        &mut self,
        head: &CallHead,
        outcome: Result<ToolResult, Failure>,
        elapsed: Duration,
    ) -> Result<Reply, String> {
        let whole = render::result(&head.id, &outcome).text;
        let report = CallReport::new(head, &outcome, elapsed, &whole);
        let result = crate::json::Text::new(&whole.start(SHOWN_BYTES));
        self.tell(Step::Called {
            call: head.clone().into(),
            status: report.status,
            elapsed_ms: report.elapsed_ms,
            result,
        });
        self.kept.record.report.calls.push(report);
        Reply::of(&outcome.map_err(|failure| failure.to_string())?)
    }
}

/// A question to the client ends the request, and a script cannot outlive that.
fn ask_directly(entry: &Entry) -> Failure {
    Failure::Withheld(format!(
        "The call did not run: `{}` needs the user's approval, which a script cannot ask for here. Call it directly, and they will be asked.",
        entry.definition.name
    ))
}
