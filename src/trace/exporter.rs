//! Sends spans in batches, as OTLP over HTTP.
//!
//! Invariant: nothing waits for the receiver. What it does not take in time is dropped and counted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, header};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Position;

use super::fields::{export_request, resource, resource_spans, scope, scope_spans};
use super::{Message, Settings};
use crate::backoff::Backoff;
use crate::config::Variables;

use crate::metrics;
use crate::net::{Client, IfStale};
use crate::sync::lock;

const BATCH_WINDOW: Duration = Duration::from_secs(1);
/// A batch of this size leaves before its time.
const BATCH_BYTES: usize = 256 << 10;
/// Receivers commonly refuse a request of over 4 MiB.
const MOST_QUEUED_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_AT_SHUTDOWN: Duration = Duration::from_secs(2);
const RETRIES: u32 = 2;
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(4) };

static IS_ON: AtomicBool = AtomicBool::new(false);
static CURRENT: Mutex<Option<(Arc<Exporter>, JoinHandle<()>)>> = Mutex::new(None);

struct Exporter {
    settings: Settings,
    client: Client,
    batch: Mutex<Batch>,
    has_spans: Notify,
    is_full: Notify,
    stop: CancellationToken,
}

#[derive(Default)]
struct Batch {
    /// The `spans` of a `ScopeSpans`.
    spans: Message,
    count: u64,
}

struct Refusal {
    why: String,
    may_pass: bool,
}

pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// A receiver that is replaced still gets the spans that were queued for it.
pub fn configure(settings: Option<Settings>, variables: &Variables) -> Result<(), String> {
    if lock(&CURRENT).as_ref().map(|(exporter, _)| &exporter.settings) == settings.as_ref() {
        return Ok(());
    }
    retire();
    let Some(settings) = settings else { return Ok(()) };
    let exporter = Arc::new(Exporter {
        client: Client::new(&settings.url, PATIENCE, &|name| variables.get(name))?,
        settings,
        batch: Mutex::default(),
        has_spans: Notify::new(),
        is_full: Notify::new(),
        stop: CancellationToken::new(),
    });
    *lock(&CURRENT) = Some((exporter.clone(), tokio::spawn(exporter.run())));
    IS_ON.store(true, Ordering::Relaxed);
    Ok(())
}

/// Sends what is queued, and takes no more.
pub async fn flush() {
    if let Some(task) = retire() {
        let _ = timeout(PATIENCE_AT_SHUTDOWN, task).await;
    }
}

fn retire() -> Option<JoinHandle<()>> {
    IS_ON.store(false, Ordering::Relaxed);
    let (exporter, task) = lock(&CURRENT).take()?;
    exporter.stop.cancel();
    Some(task)
}

pub fn queue(span: &Message) {
    let Some((exporter, _)) = &*lock(&CURRENT) else { return };
    let mut batch = lock(&exporter.batch);
    match batch.spans.0.len() {
        0 => exporter.has_spans.notify_one(),
        1..BATCH_BYTES => {}
        BATCH_BYTES..MOST_QUEUED_BYTES => exporter.is_full.notify_one(),
        _ => return metrics::count_dropped_spans(1),
    }
    batch.spans.bytes(scope_spans::SPANS, &span.0);
    batch.count += 1;
}

impl Exporter {
    async fn run(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            let due = async {
                self.has_spans.notified().await;
                let _ = timeout(BATCH_WINDOW, self.is_full.notified()).await;
            };
            let is_last = self.stop.run_until_cancelled(due).await.is_none();
            let Batch { spans, count } = std::mem::take(&mut *lock(&self.batch));
            if count > 0 {
                let (sent, origin) =
                    (self.deliver(self.envelope(&spans)).await, self.client.origin());
                match &sent {
                    Err(why) if !is_failing => tracing::warn!(
                        "spans are being dropped: the OTLP receiver at {origin} {why}"
                    ),
                    Ok(()) if is_failing => tracing::info!("spans reach {origin} again"),
                    _ => {}
                }
                is_failing = sent.is_err();
                metrics::count_dropped_spans(if is_failing { count } else { 0 });
            }
            if is_last {
                return;
            }
        }
    }

    /// An `ExportTraceServiceRequest`.
    fn envelope(&self, spans: &Message) -> Bytes {
        let mut request = Message::default();
        let write_resource = |out: &mut Message| {
            for (key, value) in &self.settings.resource {
                out.attribute(resource::ATTRIBUTES, key, &**value);
            }
        };
        let write_spans = |out: &mut Message| {
            out.message(scope_spans::SCOPE, |out| {
                out.bytes(scope::NAME, b"toolmux");
                out.bytes(scope::VERSION, env!("CARGO_PKG_VERSION").as_bytes());
            });
            out.0.extend(&spans.0);
        };
        request.message(export_request::RESOURCE_SPANS, |out| {
            out.message(resource_spans::RESOURCE, write_resource);
            out.message(resource_spans::SCOPE_SPANS, write_spans);
        });
        request.0.into()
    }

    async fn deliver(&self, body: Bytes) -> Result<(), String> {
        let mut retries = 0;
        while let Err(Refusal { why, may_pass }) = self.post(&body).await {
            let pause = sleep(BACKOFF.delay(retries));
            if !may_pass
                || retries == RETRIES
                || self.stop.run_until_cancelled(pause).await.is_none()
            {
                return Err(why);
            }
            retries += 1;
        }
        Ok(())
    }

    async fn post(&self, body: &Bytes) -> Result<(), Refusal> {
        let request = || {
            let mut request = Request::new(body.clone().into());
            *request.method_mut() = Method::POST;
            let headers = request.headers_mut();
            headers.clone_from(&self.settings.headers);
            headers
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
            request
        };
        let target = &self.settings.url[Position::BeforePath..Position::AfterQuery];
        let sent = self.client.send(target, IfStale::SendAgain, request).await;
        let response = sent.map_err(|error| Refusal { why: error.to_string(), may_pass: true })?;
        let status = response.status();
        response.into_body().discard();
        match status.is_success() {
            true => Ok(()),
            false => Err(Refusal {
                why: format!("answered {status}"),
                may_pass: matches!(status.as_u16(), 429 | 502..=504),
            }),
        }
    }
}
