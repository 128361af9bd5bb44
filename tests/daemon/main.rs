//! Drives the real binary, with real child processes and a scripted model on loopback.
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod support;

mod access;
mod admin;
mod approvals;
mod chat_approval;
mod chat_dialect;
mod commands;
mod config;
mod doctor;
mod foreign_files;
mod import;
mod lazy;
mod lifecycle;
mod live_reload;
mod mcp_endpoint;
mod memory;
mod models;
mod oauth;
mod profiles;
mod remote;
mod responses_dialect;
mod results;
mod retries;
mod rules;
mod scopes;
mod stdio;
mod store;
mod supervision;
mod tool_loop;
mod upstream_failures;
