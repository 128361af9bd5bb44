//! Records what runs do: their timelines, metrics and traces.
//!
//! Invariant: it only watches. A run's events pass unchanged, and its timeline is written once,
//! when its request ends in whatever way.

mod failure;
mod masks;
mod packing;
mod recorder;
mod spans;
mod timeline;

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_stream::Stream;

pub use timeline::{Step, Timeline};

use crate::config::Config;
use crate::orchestrator::{Event, RunError};
use crate::store::{RunFilter, Stamp, Stats, Store, StoreError, Summary, Verdict};
use crate::sync::lock;
use crate::trace;
use masks::Masks;
use recorder::{Live, Recorder};

/// Stats that were slow to count are reused, so that counting takes a fiftieth of a core at most.
const STATS_REUSE: u32 = 50;
const SLOW_STATS: Duration = Duration::from_millis(20);

pub struct Telemetry {
    store: Arc<Store>,
    masks: ArcSwap<Masks>,
    running: Mutex<BTreeMap<Stamp, Arc<Live>>>,
    runs_changed: watch::Sender<()>,
    /// By window, each with the end of its reuse.
    stats: tokio::sync::Mutex<HashMap<Duration, (Stats, Instant)>>,
    warning: Mutex<Option<String>>,
}

/// The request that a run answers.
pub struct Request<'a> {
    pub run: Stamp,
    /// `chat` or `responses`.
    pub api: &'static str,
    /// As the client named it.
    pub model: &'a str,
    pub caller: &'a str,
    pub headers: &'a http::HeaderMap,
}

struct Observed<E> {
    /// First, so that at a hang-up the calls end before their run does.
    events: E,
    scope: trace::Scope,
    recorder: Option<Recorder>,
}

impl Telemetry {
    pub fn start(config: &Config, store: &Arc<Store>) -> Arc<Self> {
        let telemetry = Self {
            store: store.clone(),
            masks: ArcSwap::default(),
            running: Mutex::default(),
            runs_changed: watch::Sender::default(),
            stats: <_>::default(),
            warning: Mutex::default(),
        };
        telemetry.reconfigure(config);
        Arc::new(telemetry)
    }

    pub fn reconfigure(&self, config: &Config) {
        self.masks.store(Arc::new(Masks::of(config)));
        let settings = trace::Settings::read(config);
        let configured = trace::configure(settings.clone().unwrap_or_default(), &config.variables);
        let warning =
            settings.and(configured).err().map(|why| format!("no traces are sent: {why}"));
        let before = std::mem::replace(&mut *lock(&self.warning), warning.clone());
        if let Some(warning) = warning.filter(|warning| before.as_ref() != Some(warning)) {
            tracing::warn!("{warning}");
        }
    }

    /// What is wrong with the settings for traces.
    pub fn warning(&self) -> Option<String> {
        lock(&self.warning).clone()
    }

    pub async fn close(&self) {
        trace::flush().await;
    }

    /// Passes the run's events on, and notes them.
    pub fn observe<E>(
        self: &Arc<Self>,
        request: Request,
        events: E,
    ) -> impl Stream<Item = E::Item> + Unpin + Send + use<E>
    where
        E: Stream<Item = Result<Event, RunError>> + Unpin + Send,
    {
        let recorder = Recorder::start(self.clone(), &request);
        Observed { events, scope: recorder.scope, recorder: Some(recorder) }
    }

    pub fn running(&self) -> usize {
        lock(&self.running).len()
    }

    /// Signals when a run begins, takes a step or ends.
    pub fn watch_runs(&self) -> watch::Receiver<()> {
        self.runs_changed.subscribe()
    }

    /// Newest first, with those that are running.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<Summary>, StoreError> {
        // Taken first, so that a run that ends while the store is asked is in one or the other.
        let live: Vec<_> = lock(&self.running).values().cloned().collect();
        let stored = self.store.summaries(filter.clone()).await?;
        let mut runs: BTreeMap<_, _> = stored.into_iter().map(|run| (run.id, run)).collect();
        for mut run in live.iter().map(|live| live.summary()) {
            match runs.get(&run.id) {
                Some(_) if run.outcome != Verdict::Running => continue,
                Some(earlier) => run.add_earlier(earlier),
                None => {}
            }
            runs.insert(run.id, run);
        }
        let runs = runs.into_values().rev().filter(|run| filter.takes(run));
        Ok(runs.take(filter.limit as usize).collect())
    }

    pub async fn timeline(&self, id: Stamp) -> Result<Option<Timeline>, StoreError> {
        let live = lock(&self.running).get(&id).cloned();
        let stored = self.store.timeline(id).await?;
        let stored =
            stored.map(|(summary, steps)| Timeline { summary, steps: packing::unpack(&steps) });
        Ok(match (stored, live.map(|live| live.timeline())) {
            (Some(earlier), Some(live)) if live.summary.outcome == Verdict::Running => {
                Some(live.after(earlier))
            }
            (stored, live) => stored.or(live),
        })
    }

    pub async fn stats(&self, window: Duration) -> Result<Stats, StoreError> {
        let mut kept = self.stats.lock().await;
        let started = Instant::now();
        kept.retain(|_, (_, until)| *until > started);
        if let Some((stats, _)) = kept.get(&window) {
            return Ok(stats.clone());
        }
        let (stats, took) = self.store.stats(window).await?;
        if took >= SLOW_STATS {
            kept.insert(window, (stats.clone(), Instant::now() + took * STATS_REUSE));
        }
        Ok(stats)
    }

    pub async fn history_cleared(&self) {
        self.stats.lock().await.clear();
        self.note_change();
    }

    fn note_change(&self) {
        // Unlike `send_replace`, it does nothing while nobody watches.
        let _ = self.runs_changed.send(());
    }
}

impl<E: Stream<Item = Result<Event, RunError>> + Unpin> Stream for Observed<E> {
    type Item = E::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<E::Item>> {
        let Self { events, scope, recorder } = self.get_mut();
        let polled = scope.enter(|| Pin::new(events).poll_next(context));
        match (&polled, &mut *recorder) {
            (Poll::Ready(Some(Ok(Event::Finished(_)))), _) => end(recorder, Verdict::Ok, None),
            (Poll::Ready(Some(Err(error))), _) => end(recorder, Verdict::Error, Some(error)),
            (Poll::Ready(Some(Ok(event))), Some(recorder)) => recorder.note(event),
            _ => {}
        }
        polled
    }
}

fn end(recorder: &mut Option<Recorder>, outcome: Verdict, error: Option<&RunError>) {
    if let Some(recorder) = recorder {
        recorder.ending = (outcome, error.map(|error| failure::Failure::of(&error.cause)));
    }
    *recorder = None;
}
