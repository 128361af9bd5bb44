//! The limit on open files: high for the daemon, and as it was for its servers.

use std::sync::OnceLock;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

/// A stream takes two: one to its client and one to its upstream.
const WANTED: u64 = 65_536;

static USUAL: OnceLock<Rlimit> = OnceLock::new();

/// As far as the hard limit allows.
pub fn raise_limit() {
    let usual = getrlimit(Resource::Nofile);
    let raised = usual.maximum.map_or(WANTED, |hard| hard.min(WANTED));
    if usual.current.is_some_and(|soft| soft < raised)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..usual }).is_ok()
    {
        let _ = USUAL.set(usual);
    }
}

/// Programs that use `select`, or close every possible descriptor, rely on a low limit. It is set
/// from outside, as the child starts, because code between `fork` and `exec` would be unsafe.
pub(super) fn give_usual_limit(child: Pid) {
    #[cfg(target_os = "linux")]
    if let Some(usual) = USUAL.get() {
        let _ = rustix::process::prlimit(Some(child), Resource::Nofile, *usual);
    }
}
