//! Runs one round's calls.
//!
//! Invariant: every call gets exactly one answer. None runs until every question about the round
//! is settled, so a request that ends for want of an answer has done nothing in that round.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use indexmap::IndexMap;
use tokio::time::Instant;

use super::offer::Offer;
use crate::mcp::ToolResult;
use crate::toolbox::{Admission, Denial, Entry, Permit, Toolbox};
use crate::transcript::Call;
use crate::wording::{excerpt, near};

pub struct Batch<'a> {
    toolbox: &'a Toolbox,
    calls: Vec<(Call, Option<Arc<Entry>>)>,
    admissions: Vec<Result<Admission<'a>, Failure>>,
}

pub struct Answered {
    pub call: Call,
    pub entry: Option<Arc<Entry>>,
    pub outcome: Result<ToolResult, Failure>,
    pub elapsed: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("There is no tool named `{name}`.{}", suggest(near))]
    UnknownTool { name: String, near: Vec<String> },
    #[error(transparent)]
    Denied(#[from] Denial),
}

fn suggest(near: &[String]) -> String {
    match near {
        [] => " Use only the tools that you were offered.".into(),
        near => format!(" Did you mean: {}?", near.join(", ")),
    }
}

/// A call's place in the round, and what came of it.
type Done = (usize, Result<ToolResult, Failure>, Duration);

impl<'a> Batch<'a> {
    pub async fn admit(toolbox: &'a Toolbox, offer: &Offer, calls: Vec<Call>) -> Self {
        let mut batch = Self { toolbox, calls: Vec::new(), admissions: Vec::new() };
        for call in calls {
            let entry = offer.entry(&call.name).cloned();
            batch.admissions.push(match (&entry, &call.arguments) {
                (Some(entry), Ok(arguments)) => {
                    toolbox.admit(entry, arguments).await.map_err(Failure::from)
                }
                (Some(_), Err(why)) => Err(Denial::BadArguments(why.clone()).into()),
                (None, _) if offer.denies(&call.name) => Err(Denial::ByRule.into()),
                (None, _) => {
                    let near =
                        near(&call.name, offer.tools.tools.iter().map(|tool| tool.name.as_str()));
                    let near = near.into_iter().map(String::from).collect();
                    Err(Failure::UnknownTool { name: excerpt(&call.name, 200).into(), near })
                }
            });
            batch.calls.push((call, entry));
        }
        batch
    }

    pub fn notices(&self) -> Vec<String> {
        let holds = self.admissions.iter().filter_map(|admission| match admission {
            Ok(Admission::Held(hold)) => Some(hold.notice()),
            _ => None,
        });
        holds.collect()
    }

    /// Fails only when a question goes unanswered.
    pub async fn run(self) -> Result<Vec<Answered>, Denial> {
        let permits = try_join_all(self.admissions.into_iter().map(settle)).await?;
        let (mut done, mut lanes) = (Vec::new(), IndexMap::<String, Vec<_>>::new());
        for (at, permit) in permits.into_iter().enumerate() {
            match permit {
                Ok(permit) => {
                    lanes.entry(permit.entry().server.name.clone()).or_default().push((at, permit))
                }
                Err(failure) => done.push((at, Err(failure), Duration::ZERO)),
            }
        }
        let lanes = join_all(lanes.into_values().map(|lane| run_lane(self.toolbox, lane))).await;
        done.extend(lanes.into_iter().flatten());
        done.sort_by_key(|(at, ..)| *at);
        let answers = self.calls.into_iter().zip(done);
        Ok(answers
            .map(|((call, entry), (_, outcome, elapsed))| Answered {
                call,
                entry,
                outcome,
                elapsed,
            })
            .collect())
    }
}

async fn settle(
    admission: Result<Admission<'_>, Failure>,
) -> Result<Result<Permit, Failure>, Denial> {
    match admission {
        Ok(Admission::Held(hold)) => match Box::pin(hold.wait()).await {
            Err(silence @ Denial::Unanswered { .. }) => Err(silence),
            answer => Ok(answer.map_err(Failure::from)),
        },
        Ok(Admission::Granted(permit)) => Ok(Ok(permit)),
        Err(failure) => Ok(Err(failure)),
    }
}

/// One server's calls. Neighbours that only read run at once; any other call runs alone and in
/// its place, so that a read sees the write that the model put before it.
async fn run_lane(toolbox: &Toolbox, lane: Vec<(usize, Permit)>) -> Vec<Done> {
    let (mut lane, mut done) = (lane.into_iter().peekable(), Vec::new());
    while let Some(first) = lane.next() {
        let overlaps = first.1.entry().can_overlap();
        let neighbours =
            std::iter::from_fn(|| lane.next_if(|(_, next)| overlaps && next.entry().can_overlap()));
        let together: Vec<_> = [first].into_iter().chain(neighbours).collect();
        done.extend(
            join_all(together.into_iter().map(|(at, permit)| run_one(toolbox, at, permit))).await,
        );
    }
    done
}

async fn run_one(toolbox: &Toolbox, at: usize, permit: Permit) -> Done {
    let started = Instant::now();
    (at, toolbox.call(permit).await.map_err(Failure::from), started.elapsed())
}
