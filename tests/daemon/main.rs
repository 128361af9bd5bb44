//! Drives the real binary, with real child processes and a scripted model on loopback.
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod support;

mod access;
mod admin;
mod anthropic_dialect;
mod approvals;
mod catalog_search;
mod chat_approval;
mod chat_dialect;
mod commands;
mod config;
mod dashboard;
mod doctor;
mod foreign_files;
mod import;
mod interactive_add;
mod lazy;
mod lifecycle;
mod limits;
mod live_reload;
mod mcp_endpoint;
mod memory;
mod models;
mod notifications;
mod oauth;
mod profiles;
mod quirks;
mod remote;
mod repl;
mod responses_api;
mod responses_dialect;
mod results;
mod retries;
mod rules;
mod sandbox;
mod scopes;
mod stdio;
mod store;
mod supervision;
mod telemetry;
mod tool_loop;
mod trust;
mod upstream_failures;
