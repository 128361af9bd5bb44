//! How a command ends: its last words and its exit status.

use std::process::ExitCode;

use http::StatusCode;
use serde_json::Value;

use super::output::{self, Tone};
use crate::config::ConfigError;

pub const HELP: &str = "\
Exit status:
  0  success
  1  any other failure
  2  the command line is wrong
  3  the daemon is not running
  4  there is no such server, tool, model, key or approval
  5  the configuration is not valid
  6  a server did not start, or a tool failed
  7  a rule or a person said no, or nobody answered
130  Ctrl-C stopped an answer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Other = 1,
    Usage,
    NotRunning,
    NotFound,
    InvalidConfig,
    ServerFailed,
    Denied,
    /// As a shell reports a death by SIGINT.
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub exit: Exit,
    message: String,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Failure { exit: self, message: message.into() }.into()
    }

    fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Failure>() {
            Some(failure) => failure.exit,
            None if error.is::<ConfigError>() => Self::InvalidConfig,
            None => Self::Other,
        }
    }

    fn for_code(code: &str) -> Self {
        match code {
            "invalid_json" | "invalid_arguments" | "invalid_request" => Self::Usage,
            "invalid_config" => Self::InvalidConfig,
            "tool_failed" | "tool_timeout" | "server_unavailable" => Self::ServerFailed,
            "tool_denied" | "caller_not_allowed" | "approval_required" => Self::Denied,
            _ if code.ends_with("_not_found") => Self::NotFound,
            _ => Self::Other,
        }
    }
}

/// The failure that a reply of the API tells of, if it is an error object.
pub fn failure_in(reply: &Value) -> Option<anyhow::Error> {
    let [code, message] = ["code", "message"].map(|key| reply["error"][key].as_str());
    Some(Exit::for_code(code.unwrap_or_default()).because(message?))
}

/// The same for a reply that is known to be a refusal.
pub fn refusal(status: StatusCode, reply: &Value) -> anyhow::Error {
    failure_in(reply).unwrap_or_else(|| Exit::Other.because(format!("HTTP {status}")))
}

pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tell_failure(&error);
    ExitCode::from(Exit::of(&error) as u8)
}

pub fn tell_failure(error: &anyhow::Error) {
    if Exit::of(error) == Exit::Interrupted {
        return output::say(error);
    }
    output::tell_error(&error.to_string());
    error
        .chain()
        .skip(1)
        .for_each(|cause| output::tell(Tone::Plain, "  cause", &cause.to_string()));
}
