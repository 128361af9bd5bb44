//! Finds and ends everything that a server has started.
//!
//! A process group holds most of it. What leaves the group, as browsers and daemons do, is known
//! by a variable that it has inherited.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// The variable whose value says which daemon and which start a process descends from.
pub const MARK: &str = "TOOLMUX_CHILD";

const POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Family {
    pub groups: Vec<Pid>,
    /// How the members' [`MARK`] begins.
    pub mark: String,
}

impl Family {
    /// SIGTERM, and after `grace` SIGKILL. Blocks until then, or until all are gone.
    pub fn end(&self, grace: Duration) {
        self.signal(Signal::TERM);
        let deadline = Instant::now() + grace;
        while !self.members().is_empty() && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        self.signal(Signal::KILL);
    }

    /// Whether `pid` or one of its ancestors is a member. A process that has gone may have been.
    pub fn includes(&self, pid: i32) -> bool {
        let mut lineage =
            std::iter::successors(proc::read(pid), |process| proc::read(process.parent));
        cfg!(target_os = "linux") && proc::read(pid).is_none()
            || lineage.any(|process| self.has(&process))
    }

    fn signal(&self, signal: Signal) {
        let strays = self.members().into_iter().filter(|process| !self.has_group(process));
        for pid in strays.filter_map(|process| Pid::from_raw(process.pid)) {
            let _ = kill_process(pid, signal);
        }
        for &group in &self.groups {
            let _ = kill_process_group(group, signal);
        }
    }

    fn members(&self) -> Vec<proc::Process> {
        proc::all().filter(|process| self.has(process)).collect()
    }

    fn has(&self, process: &proc::Process) -> bool {
        self.has_group(process)
            || proc::environment_holds(process.pid, &format!("{MARK}={}", self.mark))
    }

    fn has_group(&self, process: &proc::Process) -> bool {
        self.groups.iter().any(|group| group.as_raw_pid() == process.group)
    }
}

/// The bytes of memory that each process group holds.
pub fn memory_by_group() -> HashMap<i32, u64> {
    let mut groups = HashMap::new();
    proc::all()
        .for_each(|process| *groups.entry(process.group).or_default() += process.resident_bytes);
    groups
}

/// Linux's process table. Where there is no `/proc` it reads as empty, and groups alone are ended.
mod proc {
    use std::fs;

    pub struct Process {
        pub pid: i32,
        pub parent: i32,
        pub group: i32,
        pub resident_bytes: u64,
    }

    pub fn all() -> impl Iterator<Item = Process> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?))
    }

    /// A process that is still running.
    pub fn read(pid: i32) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name, in parentheses, may hold anything.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        fields.next().filter(|&state| state != "Z")?;
        Some(Process {
            pid,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            resident_bytes: fields.nth(18)?.parse::<u64>().ok()?
                * rustix::param::page_size() as u64,
        })
    }

    pub fn environment_holds(pid: i32, start: &str) -> bool {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(start.as_bytes()))
    }
}
