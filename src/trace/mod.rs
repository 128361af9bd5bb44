//! OpenTelemetry spans, and which request the running code works for.
//!
//! Invariant: without a receiver no span is made. A span holds names and numbers, and never a
//! prompt, an argument, a result or an upstream's words.

mod exporter;
mod fields;
mod protobuf;
mod settings;

use std::time::{Duration, Instant, SystemTime};

use http::HeaderMap;

pub use exporter::{configure, flush};
pub use protobuf::Attribute;
pub use settings::Settings;

use crate::wording::excerpt;
use fields::{span, status};
use protobuf::Message;

const NAME_BYTES: usize = 200;

tokio::task_local! {
    static SCOPE: Scope;
}

#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// Shown on every line that is logged.
    pub run: Option<i64>,
    pub parent: Option<Context>,
}

/// A span, as its children know it.
#[derive(Clone, Copy)]
pub struct Context {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

/// Numbered as in OTLP.
#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Client = 3,
}

/// It is sent by [`Span::end`].
pub struct Span {
    context: Context,
    started_at: SystemTime,
    started: Instant,
    fields: Message,
}

pub fn scope() -> Scope {
    SCOPE.try_with(|scope| *scope).unwrap_or_default()
}

/// Makes `parent` the parent of the spans that `work` starts.
pub fn continuing<F: Future>(parent: Option<Context>, work: F) -> impl Future<Output = F::Output> {
    SCOPE.scope(Scope { run: None, parent }, work)
}

impl Scope {
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(self, work)
    }
}

impl Context {
    /// From `traceparent`. As W3C Trace Context asks, one that is malformed counts as none.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let header = exporter::is_on().then(|| headers.get("traceparent")?.to_str().ok())??;
        let mut parts = header.split('-');
        let mut number = |digits: usize| {
            let is_hex =
                |part: &str| part.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(
                parts.next().filter(|part| part.len() == digits && is_hex(part))?,
                16,
            )
            .ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        let is_valid =
            version != 0xff && (version > 0 || parts.next().is_none()) && trace != 0 && span != 0;
        is_valid.then_some(Self { trace, span: span as u64, is_sampled: flags & 1 == 1 })
    }
}

impl Span {
    /// `None` if there is no receiver, or the parent is not being recorded.
    pub fn start(parent: Option<Context>, kind: SpanKind) -> Option<Self> {
        if !exporter::is_on() || parent.is_some_and(|parent| !parent.is_sampled) {
            return None;
        }
        let trace = parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace);
        let context = Context { trace, span: fastrand::u64(1..), is_sampled: true };
        let mut fields = Message::default();
        fields.bytes(span::TRACE_ID, &trace.to_be_bytes());
        fields.bytes(span::SPAN_ID, &context.span.to_be_bytes());
        parent
            .into_iter()
            .for_each(|parent| fields.bytes(span::PARENT_SPAN_ID, &parent.span.to_be_bytes()));
        fields.varint(span::KIND, kind as u64);
        Some(Self { context, started_at: SystemTime::now(), started: Instant::now(), fields })
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// Leaves out the time until now.
    pub fn restart(&mut self) {
        (self.started_at, self.started) = (SystemTime::now(), Instant::now());
    }

    pub fn name(&mut self, operation: &str, target: Option<&str>) {
        let name = target.map_or(operation.into(), |target| {
            format!("{operation} {}", excerpt(target, NAME_BYTES))
        });
        self.fields.bytes(span::NAME, name.as_bytes());
    }

    pub fn set(&mut self, key: &str, value: impl Attribute) {
        self.fields.attribute(span::ATTRIBUTES, key, value);
    }

    /// `kind` is one of few words, such as `timeout` or a status code.
    pub fn fail(&mut self, kind: &str) {
        const ERROR: u64 = 2;
        self.set("error.type", kind);
        self.fields.message(span::STATUS, |out| out.varint(status::CODE, ERROR));
    }

    pub fn end(mut self) {
        let start = self.started_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let nanos = |time: Duration| time.as_nanos() as u64;
        self.fields.fixed64(span::START_TIME, nanos(start));
        self.fields.fixed64(span::END_TIME, nanos(start + self.started.elapsed()));
        exporter::queue(&self.fields);
    }
}
