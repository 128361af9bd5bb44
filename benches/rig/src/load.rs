//! Closed-loop keep-alive load against one loopback URL, bounded in time and in count.
//!
//! A reply is good when its status is 200 and its text, with a stream's chunks joined, holds
//! `--expect`. Rates, latencies and CPU per request are over good replies only; requests in flight
//! at the deadline are waited for. With `--tools N` the URL is the model's and this client runs
//! the tool round itself: the unavoidable hops, with no gateway. A body with holes is filled anew
//! for each request, by [`prose::fill`].

use crate::floor::{Hops, connect};
use crate::{Flags, Result, procs, prose};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::SendRequest;
use hyper::{Request, Uri, body::Bytes};
use memchr::memmem;
use serde_json::json;
use std::time::{Duration, Instant};
use std::{net::SocketAddr, sync::Arc};
use tokio::task::JoinSet;

pub const FLAGS: &[&str] = &[
    "--url",
    "--body-file",
    "--expect",
    "--concurrency",
    "--seconds",
    "--warmup",
    "--timeout",
    "--max-requests",
    "--header",
    "--pid",
    "--tools",
];

struct Target {
    address: SocketAddr,
    request: Request<Full<Bytes>>,
    body: Bytes,
    template: Option<String>,
    own_round: Option<Hops>,
    expect: String,
    timeout: Duration,
    requests_per_worker: usize,
}

impl Target {
    fn new(flags: &Flags, concurrency: usize) -> Result<Self> {
        let url: Uri = flags.required("--url")?;
        let authority = url.authority().filter(|_| url.scheme_str() == Some("http"));
        let address = authority.and_then(|a| a.as_str().parse::<SocketAddr>().ok());
        let address = address
            .filter(|a| a.ip().is_loopback())
            .ok_or("--url must be http://127.0.0.1:PORT/...: load goes to loopback only")?;
        let mut request = Request::post(url.path_and_query().map_or("/", |p| p.as_str()))
            .header("host", address.to_string())
            .header("content-type", "application/json");
        for header in flags.all("--header") {
            let (name, value) = header.split_once(':').ok_or("--header must be 'Name: value'")?;
            request = request.header(name, value.trim());
        }
        let body = Bytes::from(std::fs::read(flags.required::<String>("--body-file")?)?);
        let tools = flags.optional("--tools")?.filter(|&count| count > 0);
        let max_requests: usize = flags.optional("--max-requests")?.unwrap_or(5_000_000);
        Ok(Self {
            address,
            request: request.body(Full::from(body.clone()))?,
            template: str::from_utf8(&body).ok().filter(|b| b.contains("{{")).map(Into::into),
            body,
            own_round: tools.map(|count| Hops::new(address, count)).transpose()?,
            expect: flags.required("--expect")?,
            timeout: seconds(flags, "--timeout", 30.0)?,
            requests_per_worker: max_requests.div_ceil(concurrency),
        })
    }
}

fn seconds(flags: &Flags, name: &str, default: f64) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(flags.optional(name)?.unwrap_or(default))?)
}

struct Sample {
    /// To the first byte of the body: headers alone tell a streaming client nothing.
    first_byte: Duration,
    total: Duration,
}

/// One connection, and what it saw in the latest phase.
#[derive(Default)]
struct Worker {
    connection: Option<SendRequest<Full<Bytes>>>,
    reply: Vec<u8>,
    samples: Vec<Sample>,
    errors: usize,
    first_error: Option<String>,
}

impl Worker {
    async fn run(mut self, target: Arc<Target>, deadline: Instant) -> Self {
        (self.samples, self.errors, self.first_error) = (Vec::new(), 0, None);
        while Instant::now() < deadline
            && self.samples.len() + self.errors < target.requests_per_worker
        {
            let outcome = tokio::time::timeout(target.timeout, self.request(&target)).await;
            match outcome.unwrap_or_else(|_| Err("timed out".into())) {
                Ok(sample) => self.samples.push(sample),
                Err(error) => {
                    self.errors += 1;
                    self.first_error.get_or_insert_with(|| error.to_string());
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            }
        }
        self
    }

    async fn request(&mut self, target: &Target) -> Result<Sample> {
        let mut request = target.request.clone();
        if let Some(template) = &target.template {
            *request.body_mut() = prose::fill(template).into();
        }
        let start = Instant::now();
        let mut connection = None;
        let response = match &target.own_round {
            Some(hops) => hops.answer(target.body.clone()).await?,
            None => {
                let sender = connection.insert(self.connect(target.address).await?);
                sender.send_request(request).await?
            }
        };
        let (head, mut body) = response.into_parts();
        let mut first_byte = None;
        self.reply.clear();
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame?.into_data() {
                first_byte.get_or_insert_with(|| start.elapsed());
                self.reply.extend_from_slice(&data);
            }
        }
        let total = start.elapsed();
        self.connection = connection;
        if head.status != 200 || !holds(&self.reply, target.expect.as_bytes()) {
            let excerpt = String::from_utf8_lossy(&self.reply[..self.reply.len().min(300)]);
            return Err(format!("{}: {excerpt}", head.status).into());
        }
        Ok(Sample { first_byte: first_byte.unwrap_or(total), total })
    }

    /// The kept-alive connection if it is still usable, else a new one.
    async fn connect(&mut self, address: SocketAddr) -> Result<SendRequest<Full<Bytes>>> {
        if let Some(mut kept) = self.connection.take()
            && kept.ready().await.is_ok()
        {
            return Ok(kept);
        }
        connect(address).await
    }
}

/// Whether `expect` is in the reply, whole or spread over the `content` strings of its chunks.
/// A scan rather than a parse, to keep the client cheap: the model's text has no escapes.
fn holds(reply: &[u8], expect: &[u8]) -> bool {
    const KEY: &[u8] = b"\"content\":";
    if memmem::find(reply, expect).is_some() {
        return true;
    }
    let mut joined = Vec::with_capacity(expect.len());
    for at in memmem::find_iter(reply, KEY) {
        if let [b'"', text @ ..] = reply[at + KEY.len()..].trim_ascii_start() {
            joined.extend(text.iter().take_while(|&&byte| byte != b'"'));
        }
    }
    memmem::find(&joined, expect).is_some()
}

async fn phase(workers: Vec<Worker>, target: &Arc<Target>, length: Duration) -> Vec<Worker> {
    let deadline = Instant::now() + length;
    let tasks = workers.into_iter().map(|w| w.run(target.clone(), deadline));
    tasks.collect::<JoinSet<_>>().join_all().await
}

/// The nearest-rank percentile, in milliseconds.
fn percentile(values: impl Iterator<Item = Duration>, percent: usize) -> Option<f64> {
    let mut sorted: Vec<Duration> = values.collect();
    sorted.sort_unstable();
    let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(sorted[rank].as_micros() as f64 / 1000.0)
}

pub async fn run(flags: Flags) -> Result<()> {
    let concurrency = flags.optional("--concurrency")?.unwrap_or(1).max(1);
    let target = Arc::new(Target::new(&flags, concurrency)?);
    let (warmup, length) = (seconds(&flags, "--warmup", 1.0)?, seconds(&flags, "--seconds", 5.0)?);
    let pid = flags.optional("--pid")?.unwrap_or(std::process::id());
    let usage = || procs::usage(pid);

    let workers = (0..concurrency).map(|_| Worker::default()).collect();
    let workers = phase(workers, &target, warmup).await;
    let (before, start) = (usage()?, Instant::now());
    let workers = phase(workers, &target, length).await;
    let (elapsed, after) = (start.elapsed(), usage()?);

    let samples = || workers.iter().flat_map(|w| &w.samples);
    let good = samples().count();
    let cpu = after.cpu_micros.saturating_sub(before.cpu_micros);
    let tenth = |x: f64| (x * 10.0).round() / 10.0;
    let report = json!({
        "concurrency": concurrency,
        "requests": good,
        "errors": workers.iter().map(|w| w.errors).sum::<usize>(),
        "first_error": workers.iter().find_map(|w| w.first_error.as_ref()),
        "rps": tenth(good as f64 / elapsed.as_secs_f64()),
        "p50_ms": percentile(samples().map(|s| s.total), 50),
        "p99_ms": percentile(samples().map(|s| s.total), 99),
        "ttfb_p50_ms": percentile(samples().map(|s| s.first_byte), 50),
        "cpu_us_per_request": (good > 0).then(|| tenth(cpu as f64 / good as f64)),
        "rss_mib": tenth(after.rss_kib as f64 / 1024.0),
        "peak_rss_mib": tenth(after.peak_rss_kib as f64 / 1024.0),
    });
    println!("{report}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::holds;

    #[test]
    fn a_stream_must_have_every_chunk_in_order() {
        let stream = |chunks: &[&str]| {
            let events = chunks.iter().map(|c| format!("data: {{\"content\": \"{c}\"}}\n\n"));
            holds(events.collect::<String>().as_bytes(), b"t0 t1 t2 ")
        };
        assert!(stream(&["", "t0 ", "t1 ", "t2 "]));
        assert!(stream(&["t0 t1 t2 "]));
        assert!(!stream(&["t0 ", "t2 "]));
        assert!(!stream(&["t1 ", "t0 ", "t2 "]));
    }
}
