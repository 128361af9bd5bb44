//! Records what runs do: their timelines, metrics and traces.

use std::sync::Arc;

use tokio_stream::Stream;

use crate::config::Config;
use crate::orchestrator::{Event, RunError};
use crate::store::{Stamp, Store};
use crate::toolbox::Toolbox;

pub struct Telemetry;

/// The request that a run answers.
#[expect(dead_code)]
pub struct Request<'a> {
    pub run: Stamp,
    /// `chat` or `responses`.
    pub api: &'static str,
    /// As the client named it.
    pub model: &'a str,
    pub caller: &'a str,
    pub headers: &'a http::HeaderMap,
}

impl Telemetry {
    pub fn start(_: &Config, _: &Arc<Store>, _: &Arc<Toolbox>) -> Arc<Self> {
        Arc::new(Self)
    }

    pub fn reconfigure(&self, _: &Config) {}

    pub async fn close(&self) {}

    /// Passes the run's events on, and notes them.
    pub fn observe<E>(
        self: &Arc<Self>,
        _: Request,
        events: E,
    ) -> impl Stream<Item = E::Item> + Unpin + Send + use<E>
    where
        E: Stream<Item = Result<Event, RunError>> + Unpin + Send,
    {
        events
    }
}
