//! Decides which of a round's calls run at the same time.
//!
//! Different servers run at once. On one server, neighbours that only read run at once, and any
//! other call runs alone and in its place, so that a read sees the write that was put before it.

use std::time::Duration;

use async_stream::{stream, try_stream};
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::{FuturesUnordered, select_all};
use indexmap::IndexMap;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use crate::mcp::ToolResult;
use crate::toolbox::{Denial, Hold, Permit, Petition, Toolbox};

/// Each with its call's place in the round.
pub type Permits = Vec<(usize, Permit)>;
pub type Petitions = Vec<(usize, Petition)>;
type Answers = Vec<(usize, Result<Permit, Denial>)>;

/// Each names a call by its place in the round.
pub enum Progress {
    /// For the owner.
    Waiting(String),
    NoLongerWaiting,
    /// Comes before the call is sent.
    Started(usize),
    Done(usize, Result<ToolResult, Denial>, Duration),
}

/// Gives a notice for each question, and then the answers. Silence on one ends the wait for all.
pub fn ask_owner(
    toolbox: &Toolbox,
    petitions: Petitions,
) -> (Vec<String>, BoxFuture<'_, Result<Answers, Denial>>) {
    let holds: Vec<_> =
        petitions.into_iter().map(|(at, petition)| (at, toolbox.hold(petition))).collect();
    let notices =
        holds.iter().filter_map(|(_, hold)| hold.as_ref().ok()).map(Hold::notice).collect();
    let waits = holds.into_iter().map(|(at, hold)| async move {
        match async { hold?.wait().await }.await {
            Err(silence @ Denial::Unanswered { .. }) => Err(silence),
            answer => Ok((at, answer)),
        }
    });
    (notices, Box::pin(try_join_all(waits)))
}

/// [`ask_owner`], and then [`run`].
pub fn dispatch(
    toolbox: &Toolbox,
    mut permits: Permits,
    petitions: Petitions,
) -> impl Stream<Item = Result<Progress, Denial>> {
    try_stream! {
        if !petitions.is_empty() {
            let (notices, answers) = ask_owner(toolbox, petitions);
            for notice in notices {
                yield Progress::Waiting(notice);
            }
            let answers = answers.await?;
            yield Progress::NoLongerWaiting;
            for (at, answer) in answers {
                match answer {
                    Ok(permit) => permits.push((at, permit)),
                    Err(denial) => yield Progress::Done(at, Err(denial), Duration::ZERO),
                }
            }
        }
        for await progress in run(toolbox, permits) {
            yield progress;
        }
    }
}

pub fn run(toolbox: &Toolbox, mut permits: Permits) -> impl Stream<Item = Progress> + Unpin {
    permits.sort_by_key(|(at, _)| *at);
    let mut lanes = IndexMap::<String, Vec<_>>::new();
    for (at, permit) in permits {
        lanes.entry(permit.entry().server.name.clone()).or_default().push((at, permit));
    }
    select_all(lanes.into_values().map(|lane| Box::pin(run_lane(toolbox, lane))))
}

fn run_lane(toolbox: &Toolbox, lane: Vec<(usize, Permit)>) -> impl Stream<Item = Progress> {
    let mut lane = lane.into_iter().peekable();
    stream! {
        let mut running = FuturesUnordered::new();
        while let Some((at, permit)) = lane.next() {
            let overlaps_next = permit.entry().can_overlap() && lane.peek().is_some_and(|(_, next)| next.entry().can_overlap());
            yield Progress::Started(at);
            running.push(async move {
                let started = Instant::now();
                Progress::Done(at, toolbox.call(permit).await, started.elapsed())
            });
            if !overlaps_next {
                while let Some(done) = running.next().await {
                    yield done;
                }
            }
        }
    }
}
