//! A second, tiny process that ends the servers if the daemon is killed.
//!
//! A parent-death signal would reach only our own children, and follows the thread that spawned
//! them. The reaper instead waits on a pipe that the kernel closes however the daemon ends. Each
//! line on it lists the process groups that are alive.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::Pid;

use super::family::Family;
use crate::net::THIS_DAEMON;
use crate::sync::lock;

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "reap";
/// Without "toolmux" in it, so that `pkill -9 toolmux` leaves the reaper to do its work.
const NAME: &std::ffi::CStr = c"mcp-reaper";
const GRACE: Duration = Duration::from_millis(400);

/// The reaper process itself.
pub fn run(mark: String) -> ExitCode {
    // An empty mark would match every process.
    if mark.is_empty() {
        return ExitCode::FAILURE;
    }
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(NAME);
    let last = io::stdin().lock().lines().map_while(Result::ok).last().unwrap_or_default();
    let groups = last.split(' ').filter_map(|group| Pid::from_raw(group.parse().ok()?)).collect();
    Family { groups, mark }.end(GRACE);
    ExitCode::SUCCESS
}

/// On Linux, this still leads to our own code after an upgrade has replaced the file.
pub fn own_program() -> PathBuf {
    match cfg!(target_os = "linux") {
        true => "/proc/self/exe".into(),
        false => std::env::current_exe().unwrap_or_default(),
    }
}

/// The daemon's end of the pipe. The process is started with the first server.
pub(super) struct Reaper {
    mark: String,
    starts: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    groups: Vec<Pid>,
    process: Option<Child>,
}

impl Default for Reaper {
    fn default() -> Self {
        Self {
            mark: format!("{}.", *THIS_DAEMON),
            starts: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }
}

impl Reaper {
    /// The mark for a child that is about to be spawned. From here on the reaper would find it.
    pub fn prepare(&self) -> String {
        self.update(|_| {});
        format!("{}{}.", self.mark, self.starts.fetch_add(1, Ordering::Relaxed))
    }

    pub fn watch(&self, group: Pid) {
        self.update(|groups| groups.push(group));
    }

    pub fn forget(&self, group: Pid) {
        self.update(|groups| groups.retain(|&other| other != group));
    }

    /// Everything that this daemon has started.
    pub fn family(&self) -> Family {
        Family { groups: lock(&self.state).groups.clone(), mark: self.mark.clone() }
    }

    /// Closes the pipe, and waits while the reaper takes a last look round.
    pub fn dismiss(&self) {
        if let Some(mut process) = lock(&self.state).process.take() {
            let _ = process.wait();
        }
    }

    fn update(&self, change: impl FnOnce(&mut Vec<Pid>)) {
        let mut state = lock(&self.state);
        change(&mut state.groups);
        let groups: Vec<_> =
            state.groups.iter().map(|group| group.as_raw_pid().to_string()).collect();
        let line = groups.join(" ") + "\n";
        let mut tell = || {
            let running = state
                .process
                .take()
                .and_then(|mut old| matches!(old.try_wait(), Ok(None)).then_some(old));
            let process = state.process.insert(running.map_or_else(|| self.spawn(), Ok)?);
            process.stdin.as_mut().expect("stdin is piped").write_all(line.as_bytes())
        };
        if let Err(error) = tell() {
            tracing::warn!(
                "could not start the reaper, so servers would outlive a SIGKILL: {error}"
            );
        }
    }

    fn spawn(&self) -> io::Result<Child> {
        Command::new(own_program())
            .arg0(&*NAME.to_string_lossy())
            .args([COMMAND, &self.mark])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
    }
}
