//! Confines a server.

pub const COMMAND: &str = "__confine";

/// Returns only if the server could not be started.
pub fn run(_: Vec<std::ffi::OsString>) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
