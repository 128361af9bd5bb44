//! Decides which of a round's calls run at the same time.
//!
//! Different servers run at once. On one server, neighbours that only read run at once, and any
//! other call runs alone and in its place, so that a read sees the write that was put before it.

use std::time::Duration;

use async_stream::stream;
use futures_util::stream::{FuturesUnordered, select_all};
use indexmap::IndexMap;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use crate::mcp::ToolResult;
use crate::toolbox::{Denial, Permit, Toolbox};

/// Each names a call by its place in the round.
pub enum Progress {
    /// Comes before the call is sent.
    Started(usize),
    Done(usize, Result<ToolResult, Denial>, Duration),
}

pub fn run(
    toolbox: &Toolbox,
    permits: Vec<(usize, Permit)>,
) -> impl Stream<Item = Progress> + Unpin {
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
