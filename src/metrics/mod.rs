//! The counters and histograms that `/metrics` serves.
//!
//! Invariant: no client and no server can make the number of series grow without bound. Counting
//! an event takes one lock and one look-up; names and labels are only put together for a scrape.

mod page;
mod process;

use std::sync::{LazyLock, Mutex};
use std::{collections::BTreeMap, time::Duration};

use prometheus_client::metrics::histogram::Histogram;

pub use page::{Page, labels};

use crate::sync::lock;
use crate::wording::excerpt;

/// The label of models and tools that have no series of their own.
const OTHER: &str = "other";
const MOST_MODELS: usize = 100;
const MOST_TOOLS: usize = 500;
const NAME_BYTES: usize = 128;
const SECONDS: [f64; 15] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

static COUNTS: LazyLock<Mutex<Counts>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Counts {
    apis: BTreeMap<&'static str, (Outcomes, Timing)>,
    upstreams: Groups<[Timing; 2], Model>,
    servers: Groups<Timing, Outcomes>,
    dropped_spans: u64,
}

#[derive(Default)]
struct Model {
    rounds: Outcomes,
    /// Input, output and cached.
    tokens: [u64; 3],
    sent_bytes: u64,
    tool_bytes: u64,
}

/// Groups, which the configuration names, and their members, which anybody may.
#[derive(Default)]
struct Groups<G, M> {
    groups: Named<(G, Named<M>)>,
    members: usize,
}

#[derive(Default)]
struct Named<T> {
    places: BTreeMap<String, usize>,
    values: Vec<T>,
}

/// The two that alerts compare are there from the start, so that a first error shows as a rise.
struct Outcomes(Vec<(&'static str, u64)>);

struct Timing(Histogram);

/// One request to a model.
pub struct Round<'a> {
    pub upstream: &'a str,
    pub model: &'a str,
    pub outcome: &'static str,
    pub seconds: f64,
    pub first_output_seconds: Option<f64>,
    /// Input, output and cached.
    pub tokens: [u64; 3],
    pub sent_bytes: usize,
    pub tool_bytes: usize,
}

pub fn count_request(api: &'static str, outcome: &'static str, seconds: f64) {
    let mut counts = lock(&COUNTS);
    let (outcomes, Timing(duration)) = counts.apis.entry(api).or_default();
    outcomes.add(outcome);
    duration.observe(seconds);
}

pub fn count_round(round: &Round) {
    // Only a model that has answered gets a label, so that mistyped names use up none.
    let room = if round.outcome == "ok" { MOST_MODELS } else { 0 };
    let mut counts = lock(&COUNTS);
    let ([Timing(duration), Timing(first_output)], model) =
        counts.upstreams.get(round.upstream, round.model, room);
    duration.observe(round.seconds);
    round.first_output_seconds.into_iter().for_each(|seconds| first_output.observe(seconds));
    model.rounds.add(round.outcome);
    model.tokens.iter_mut().zip(round.tokens).for_each(|(sum, more)| *sum += more);
    model.sent_bytes += round.sent_bytes as u64;
    model.tool_bytes += round.tool_bytes as u64;
}

/// `elapsed` is there if the call was sent.
pub fn count_call(server: &str, tool: &str, status: &'static str, elapsed: Option<Duration>) {
    let mut counts = lock(&COUNTS);
    let (Timing(duration), statuses) = counts.servers.get(server, tool, MOST_TOOLS);
    statuses.add(status);
    elapsed.into_iter().for_each(|elapsed| duration.observe(elapsed.as_secs_f64()));
}

pub fn count_dropped_spans(spans: u64) {
    lock(&COUNTS).dropped_spans += spans;
}

impl Counts {
    fn write(&self, page: &mut Page) {
        let apis = || self.apis.iter().map(|(api, counts)| (labels([("api", api)]), counts));
        let requests = apis().flat_map(|(api, (outcomes, _))| outcomes.series(api, "outcome"));
        page.counters("toolmux_requests", "Requests that went through the loop", requests);
        let durations = apis().map(|(api, (_, duration))| (api, &duration.0));
        page.histograms(
            "toolmux_request_duration_seconds",
            "From the start of a request to its end",
            durations,
        );

        let models = || self.upstreams.members("upstream", "model");
        let rounds = models().flat_map(|(name, model)| model.rounds.series(name, "outcome"));
        page.counters("toolmux_rounds", "Times that a model was asked", rounds);
        let tokens = models().flat_map(|(name, model)| {
            let kinds = ["input", "output", "cached"].into_iter().zip(model.tokens);
            kinds.map(move |(kind, count)| {
                ([name.clone(), labels([("kind", kind)])].concat(), count)
            })
        });
        page.counters(
            "toolmux_tokens",
            "Tokens that upstreams reported; cached ones are a part of input",
            tokens,
        );
        let sent = models().map(|(name, model)| (name, model.sent_bytes));
        page.counters("toolmux_sent_bytes", "Bytes in the requests to a model", sent);
        let about_tools = models().map(|(name, model)| (name, model.tool_bytes));
        page.counters(
            "toolmux_sent_tool_bytes",
            "The part of those bytes that described our tools",
            about_tools,
        );
        let upstreams = || self.upstreams.groups("upstream");
        let durations = upstreams().map(|(name, [duration, _])| (name, &duration.0));
        page.histograms(
            "toolmux_round_duration_seconds",
            "From asking a model to the end of its answer",
            durations,
        );
        let first_outputs = upstreams().map(|(name, [_, first_output])| (name, &first_output.0));
        page.histograms(
            "toolmux_first_output_seconds",
            "From asking a model to its first words",
            first_outputs,
        );

        let tools = self.servers.members("server", "tool");
        let calls = tools.flat_map(|(name, statuses)| statuses.series(name, "status"));
        page.counters("toolmux_tool_calls", "Calls that came to the permission check", calls);
        let durations = self.servers.groups("server").map(|(name, duration)| (name, &duration.0));
        page.histograms(
            "toolmux_tool_call_duration_seconds",
            "From sending a call to its end",
            durations,
        );

        let dropped = [(labels([]), self.dropped_spans)];
        page.counters(
            "toolmux_dropped_spans",
            "Spans that did not reach the OTLP receiver",
            dropped,
        );
    }
}

impl<G: Default, M: Default> Groups<G, M> {
    /// A new member gets its own place only while there are fewer than `room`.
    fn get(&mut self, group: &str, member: &str, room: usize) -> (&mut G, &mut M) {
        let (group, members) = self.groups.get(group);
        let member = excerpt(member, NAME_BYTES);
        let place = members.places.get(member).copied().unwrap_or_else(|| {
            let has_room = self.members < room;
            self.members += usize::from(has_room);
            members.place(if has_room { member } else { OTHER })
        });
        (group, &mut members.values[place])
    }

    fn groups(&self, key: &'static str) -> impl Iterator<Item = (page::Labels, &G)> {
        self.groups.iter().map(move |(name, (group, _))| (labels([(key, name)]), group))
    }

    fn members(
        &self,
        group_key: &'static str,
        key: &'static str,
    ) -> impl Iterator<Item = (page::Labels, &M)> {
        self.groups.iter().flat_map(move |(group, (_, members))| {
            members
                .iter()
                .map(move |(name, member)| (labels([(group_key, group), (key, name)]), member))
        })
    }
}

impl<T: Default> Named<T> {
    fn get(&mut self, name: &str) -> &mut T {
        let place = self.place(name);
        &mut self.values[place]
    }

    fn place(&mut self, name: &str) -> usize {
        self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.values.len());
            self.values.push(T::default());
            self.values.len() - 1
        })
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.places.iter().map(|(name, &place)| (name.as_str(), &self.values[place]))
    }
}

impl Outcomes {
    fn add(&mut self, outcome: &'static str) {
        match self.0.iter_mut().find(|(known, _)| *known == outcome) {
            Some((_, count)) => *count += 1,
            None => self.0.push((outcome, 1)),
        }
    }

    fn series(
        &self,
        first: page::Labels,
        key: &'static str,
    ) -> impl Iterator<Item = (page::Labels, u64)> {
        self.0.iter().map(move |(outcome, count)| {
            ([first.clone(), labels([(key, outcome)])].concat(), *count)
        })
    }
}

impl Default for Outcomes {
    fn default() -> Self {
        Self(vec![("ok", 0), ("error", 0)])
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self(Histogram::new(SECONDS))
    }
}
