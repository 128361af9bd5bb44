//! toolmux puts MCP servers behind an OpenAI-compatible API.
//!
//! The command line is the public interface; `docs/architecture.md` maps what is behind it.

mod api;
mod backoff;
pub mod cli;
mod config;
mod daemon;
mod files;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod hub;
mod json;
mod logging;
mod mcp;
mod memory;
mod metrics;
mod net;
mod oauth;
mod orchestrator;
mod provider;
mod results;
mod script;
mod search;
mod store;
mod supervisor;
mod sync;
mod telemetry;
mod toolbox;
mod trace;
mod transcript;
mod upstream;
mod wording;
