//! The answer to one scrape.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::{MetricType, TypedMetric};
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge, histogram::Histogram};
use prometheus_client::registry::{Metric, Registry};

use super::{COUNTS, process};
use crate::sync::lock;

pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(key, value)| (key, value.into())).into()
}

#[derive(Default)]
pub struct Page(pub(super) Registry);

#[derive(Debug)]
struct Series<M>(Vec<(Labels, M)>);

impl Page {
    pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

    pub fn gauge(&mut self, name: &str, help: &str, value: usize) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, usize)>,
    ) {
        self.add(name, help, series, ConstGauge::new);
    }

    /// `name` gains `_total`.
    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, series, ConstCounter::new);
    }

    pub(super) fn histograms<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, &'a Histogram)>,
    ) {
        self.add(name, help, series, Histogram::clone);
    }

    /// Adds all that has been counted, and the figures of the process. It reads files.
    pub fn finish(mut self) -> String {
        lock(&COUNTS).write(&mut self);
        let build = labels([("version", env!("CARGO_PKG_VERSION"))]);
        self.gauges("toolmux_build_info", "The running version", [(build, 1)]);
        process::write(&mut self);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a string takes all that is written");
        text
    }

    fn add<V, M: Metric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, V)>,
        metric: fn(V) -> M,
    ) {
        let series = series.into_iter().map(|(labels, value)| (labels, metric(value)));
        self.0.register(name, help, Series(series.collect()));
    }
}

impl<M: EncodeMetric + TypedMetric> EncodeMetric for Series<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.0.iter().try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
