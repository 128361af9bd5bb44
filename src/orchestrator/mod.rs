//! The tool loop: asks the model, runs the calls that it makes, and asks again.
//!
//! Invariant: there is one loop, and it knows no API, neither the one served nor the upstream's.
//! It runs only while its events are being read, so a client that hangs up ends it: nothing new
//! starts, and running calls are cancelled.

mod calls;
mod offer;
mod relay;
mod render;
mod report;
mod run;

use std::sync::Arc;

use async_stream::try_stream;
use tokio::time::Instant;
use tokio_stream::Stream;

pub use report::Report;
pub use run::Outcome;

use crate::config::Limits;
use crate::json::Raw;
use crate::toolbox::{Denial, Selection, Toolbox};
use crate::transcript::{Delta, Prompt, ToolList};
use crate::upstream::{Exchange, Progress, Route, UpstreamError, Via};
use calls::Batch;
use offer::Offer;
use run::Run;

/// What a client asks for.
pub struct Task {
    pub route: Route,
    pub via: Via,
    pub prompt: Prompt,
    pub messages: Vec<Raw>,
    pub selection: Selection,
    pub limits: Limits,
}

/// What a client is told. A plain reply is a fold over the events that a streamed one sends.
pub enum Event {
    /// An upstream has taken a round, so the request as such is good.
    Accepted,
    Delta(Delta),
    /// Why nothing is happening.
    Waiting(String),
    /// The last event.
    Finished(Box<Outcome>),
}

#[derive(Debug)]
pub struct RunError {
    pub cause: Cause,
    /// The calls made before the failure.
    pub report: Option<Report>,
}

#[derive(Debug)]
pub enum Cause {
    Upstream(UpstreamError),
    /// A call needed a person, and nobody answered.
    Unapproved(Denial),
}

impl Task {
    /// The servers whose tools this task can use at all.
    pub fn servers(&self) -> &Selection {
        offer::servers(self)
    }

    /// The tools of ours that the loop would offer now.
    pub fn offer(&self, toolbox: &Toolbox) -> Arc<ToolList> {
        Offer::new(toolbox.catalog(), &self.prompt, self.servers()).tools
    }
}

pub fn run(toolbox: Arc<Toolbox>, task: Task) -> impl Stream<Item = Result<Event, RunError>> {
    try_stream! {
           let (started, selection) = (Instant::now(), task.servers().clone());
           let Task { route, via, prompt, messages, limits, .. } = task;
           let mut run = Run::new(prompt, messages, limits);
           loop {
               let offer = Offer::new(toolbox.catalog(), &run.prompt, &selection);
               let exchange = Exchange::new(&route, &run.begin_round(&offer.tools), &via);
               let mut exchange = exchange.map_err(|error| run.fail(Cause::Upstream(error)))?;
               let failure = loop {
                   match exchange.next().await {
                       Ok(Some(Progress::Accepted)) => yield Event::Accepted,
                       // A lazy server starts while the model is still writing the arguments.
                       Ok(Some(Progress::Named(name))) => offer.entry(&name).iter().for_each(|entry| entry.server.wake()),
                       Ok(Some(Progress::Delta(delta))) => {
                           if let Some(delta) = run.relay.pass(delta) {
                               yield Event::Delta(delta);
                           }
                       }
                       Ok(None) => break None,
                       Err(error) => break Some(error),
                   }
               };
               if let Some(error) = failure {
                   // No provider says beforehand whether a model takes images; a refusal does.
                   if error.fault.may_be_about_images() && !exchange.has_output() && run.transcript.drop_images() {
    tracing::info!("the model refused a tool's image, and gets a note in its place");
                       continue;
                   }
                   Err(run.fail(Cause::Upstream(error)))?;
               }

               let turn = exchange.finish(&mut run.transcript);
               let calls = run.end_round(turn, &offer.tools);
               if !calls.is_empty() {
                   let batch = Batch::admit(&toolbox, &offer, calls).await;
                   for notice in batch.notices() {
                       yield Event::Waiting(notice);
                   }
                   let answered = batch.run().await.map_err(|denial| run.fail(Cause::Unapproved(denial)))?;
                   run.record(answered, started.elapsed());
               }

               if let Some(outcome) = run.outcome() {
                   for delta in run.relay.release() {
                       yield Event::Delta(delta);
                   }
                   yield Event::Finished(Box::new(outcome));
                   break;
               }
           }
       }
}
