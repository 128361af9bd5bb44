//! Counts the runs and calls of a stretch of time, in one pass over each table.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::Serialize;
use utoipa::ToSchema;

use super::{AuditStatus, Micros, Stamp, Tokens, Verdict};

const BUCKETS: u32 = 60;
const LONGEST_LIST: usize = 50;

#[derive(Clone, Serialize, ToSchema)]
pub struct Stats {
    bucket_secs: u64,
    /// Sixty, oldest first. The last one holds the present.
    buckets: Vec<Bucket>,
    totals: Figures,
    /// The 50 most used, as in the next two lists.
    servers: Vec<CallFigures>,
    tools: Vec<CallFigures>,
    models: Vec<ModelFigures>,
}

#[derive(Clone, Serialize, ToSchema)]
struct Bucket {
    /// Its start, in RFC 3339.
    #[schema(value_type = String)]
    time: Timestamp,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Clone, Serialize, ToSchema)]
struct Figures {
    runs: u32,
    run_errors: u32,
    run_p50_ms: Option<Micros>,
    run_p95_ms: Option<Micros>,
    calls: u32,
    /// Those with the status `error` or `unknown`.
    call_errors: u32,
    /// Of the calls that were sent.
    call_p50_ms: Option<Micros>,
    call_p95_ms: Option<Micros>,
    tokens: Tokens,
}

#[derive(Clone, Serialize, ToSchema)]
struct CallFigures {
    server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    calls: u32,
    errors: u32,
    p50_ms: Option<Micros>,
    p95_ms: Option<Micros>,
}

#[derive(Clone, Serialize, ToSchema)]
struct ModelFigures {
    /// As clients named it.
    model: String,
    runs: u32,
    errors: u32,
    p50_ms: Option<Micros>,
    p95_ms: Option<Micros>,
    tokens: Tokens,
}

#[derive(Clone, Default)]
struct Tally {
    count: u32,
    errors: u32,
    times: Vec<Micros>,
    tokens: Tokens,
}

pub struct Census {
    start: Stamp,
    bucket: Duration,
    runs: Vec<Tally>,
    calls: Vec<Tally>,
    by_model: BTreeMap<String, Tally>,
    by_server_and_tool: BTreeMap<String, BTreeMap<String, Tally>>,
}

impl Census {
    /// Buckets start at multiples of their length, so that a chart does not shimmer as time passes.
    pub fn new(window: Duration) -> Self {
        let (bucket, now) = (window / BUCKETS, Stamp::now());
        let last = Stamp(now.0 - now.0 % Micros::from(bucket).0);
        Self {
            start: last.before(window - bucket),
            bucket,
            runs: vec![Tally::default(); BUCKETS as usize],
            calls: vec![Tally::default(); BUCKETS as usize],
            by_model: BTreeMap::new(),
            by_server_and_tool: BTreeMap::new(),
        }
    }

    pub fn take(mut self, connection: &Connection) -> Result<Self> {
        let range = [self.start.0, self.start.after(self.bucket * BUCKETS).0];
        let bucket = Micros::from(self.bucket).0;
        let bucket_of = |id: i64| ((id - range[0]) / bucket) as usize;

        let mut select = connection.prepare(
            "SELECT id, model, outcome, elapsed_us, input_tokens, output_tokens, cached_tokens
             FROM timelines WHERE id >= ? AND id < ?",
        )?;
        let mut rows = select.query(range)?;
        while let Some(row) = rows.next()? {
            let (has_failed, time) =
                (row.get::<_, Verdict>(2)? == Verdict::Error, Micros(row.get(3)?));
            let tokens = Tokens { input: row.get(4)?, output: row.get(5)?, cached: row.get(6)? };
            let model = entry(&mut self.by_model, row.get_ref(1)?.as_str()?);
            for tally in [&mut self.runs[bucket_of(row.get(0)?)], model] {
                tally.add(has_failed, Some(time));
                tally.tokens += tokens;
            }
        }

        let mut select = connection.prepare(
            "SELECT id, server, tool, status, elapsed_ms FROM calls WHERE id >= ? AND id < ?",
        )?;
        let mut rows = select.query(range)?;
        while let Some(row) = rows.next()? {
            let status: AuditStatus = row.get(3)?;
            let time = Some(Micros(row.get::<_, i64>(4)? * 1000)).filter(|_| status.was_sent());
            let server = entry(&mut self.by_server_and_tool, row.get_ref(1)?.as_str()?);
            let tool = entry(server, row.get_ref(2)?.as_str()?);
            for tally in [&mut self.calls[bucket_of(row.get(0)?)], tool] {
                tally.add(status.is_failure(), time);
            }
        }
        Ok(self)
    }

    pub fn into_stats(self) -> Stats {
        let totals = Figures::of(Tally::sum(&self.runs), Tally::sum(&self.calls));
        let buckets = (0..).zip(self.runs).zip(self.calls).map(|((at, runs), calls)| Bucket {
            time: self.start.after(self.bucket * at).time(),
            figures: Figures::of(runs, calls),
        });
        let (mut servers, mut tools) = (Vec::new(), Vec::new());
        for (server, by_tool) in &self.by_server_and_tool {
            servers.push(((server, None), Tally::sum(by_tool.values())));
            tools.extend(by_tool.iter().map(|(tool, tally)| ((server, Some(tool)), tally.clone())));
        }
        let call_figures =
            |((server, tool), mut tally): ((&String, Option<&String>), Tally)| CallFigures {
                server: server.clone(),
                tool: tool.cloned(),
                calls: tally.count,
                errors: tally.errors,
                p50_ms: tally.percentile(50),
                p95_ms: tally.percentile(95),
            };
        let models = most_used(self.by_model).map(|(model, mut tally)| ModelFigures {
            model,
            runs: tally.count,
            errors: tally.errors,
            p50_ms: tally.percentile(50),
            p95_ms: tally.percentile(95),
            tokens: tally.tokens,
        });
        Stats {
            bucket_secs: self.bucket.as_secs(),
            buckets: buckets.collect(),
            totals,
            servers: most_used(servers).map(call_figures).collect(),
            tools: most_used(tools).map(call_figures).collect(),
            models: models.collect(),
        }
    }
}

impl Figures {
    fn of(mut runs: Tally, mut calls: Tally) -> Self {
        Self {
            runs: runs.count,
            run_errors: runs.errors,
            run_p50_ms: runs.percentile(50),
            run_p95_ms: runs.percentile(95),
            calls: calls.count,
            call_errors: calls.errors,
            call_p50_ms: calls.percentile(50),
            call_p95_ms: calls.percentile(95),
            tokens: runs.tokens,
        }
    }
}

impl Tally {
    fn add(&mut self, has_failed: bool, time: Option<Micros>) {
        self.count += 1;
        self.errors += u32::from(has_failed);
        self.times.extend(time);
    }

    fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for part in parts {
            sum.count += part.count;
            sum.errors += part.errors;
            sum.times.extend(&part.times);
            sum.tokens += part.tokens;
        }
        sum
    }

    /// By nearest rank.
    fn percentile(&mut self, percent: usize) -> Option<Micros> {
        let rank = (self.times.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(*self.times.select_nth_unstable(rank).1)
    }
}

fn most_used<K>(tallies: impl IntoIterator<Item = (K, Tally)>) -> impl Iterator<Item = (K, Tally)> {
    let mut tallies = Vec::from_iter(tallies);
    tallies.sort_by_key(|(_, tally)| Reverse(tally.count));
    tallies.into_iter().take(LONGEST_LIST)
}

/// Copies the name only when it is new.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, name: &str) -> &'a mut T {
    if !map.contains_key(name) {
        map.insert(name.into(), T::default());
    }
    map.get_mut(name).expect("it has just been put there")
}
