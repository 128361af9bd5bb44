//! Timelines, stats, live events, metrics, traces and the log.

mod events;
mod logs;
mod metrics;
mod runs;
mod traces;
