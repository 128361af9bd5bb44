//! Decides which of a round's calls run at the same time.
//!
//! Different servers run at once. On one server, neighbours that only read run at once, and any
//! other call runs alone and in its place, so that a read sees the write that was put before it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;
use tokio_stream::{Stream, StreamExt};

use crate::mcp::ToolResult;
use crate::supervisor::Server;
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

/// [`ask_owner`], and then the calls.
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
        let mut lanes = Lanes::new(toolbox, permits);
        while let Some(progress) = lanes.next().await {
            yield progress;
        }
    }
}

/// Calls that may run. Dropping it cancels those that have started.
pub struct Lanes<'a> {
    toolbox: &'a Toolbox,
    lanes: Vec<Lane>,
    /// Each gives its lane, too.
    running: FuturesUnordered<BoxFuture<'a, (usize, Progress)>>,
}

/// The calls of one server.
struct Lane {
    server: Arc<Server>,
    waiting: VecDeque<(usize, Permit)>,
    running: usize,
    /// Whether those that are running take company.
    is_shared: bool,
}

impl<'a> Lanes<'a> {
    pub fn new(toolbox: &'a Toolbox, mut permits: Permits) -> Self {
        permits.sort_by_key(|(at, _)| *at);
        let mut lanes = Vec::<Lane>::new();
        for (at, permit) in permits {
            let server = permit.entry().server.clone();
            match lanes.iter_mut().find(|lane| lane.server.name == server.name) {
                Some(lane) => lane.waiting.push_back((at, permit)),
                None => {
                    let waiting = [(at, permit)].into();
                    lanes.push(Lane { server, waiting, running: 0, is_shared: false });
                }
            }
        }
        Self { toolbox, lanes, running: FuturesUnordered::new() }
    }

    /// `None` once all have ended.
    pub async fn next(&mut self) -> Option<Progress> {
        let mut lanes = self.lanes.iter_mut().enumerate();
        if let Some((lane, (at, permit))) = lanes.find_map(|(n, lane)| Some((n, lane.admit()?))) {
            let toolbox = self.toolbox;
            self.running.push(Box::pin(async move {
                let started = Instant::now();
                (lane, Progress::Done(at, toolbox.call(permit).await, started.elapsed()))
            }));
            return Some(Progress::Started(at));
        }
        let (lane, done) = self.running.next().await?;
        self.lanes[lane].running -= 1;
        Some(done)
    }
}

impl Lane {
    /// The next call, if it need not wait for those before it.
    fn admit(&mut self) -> Option<(usize, Permit)> {
        let can_overlap = self.waiting.front()?.1.entry().can_overlap();
        if self.running > 0 && !(self.is_shared && can_overlap) {
            return None;
        }
        (self.running, self.is_shared) = (self.running + 1, can_overlap);
        self.waiting.pop_front()
    }
}
