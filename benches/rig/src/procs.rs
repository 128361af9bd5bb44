//! CPU time and memory of a gateway's own processes, from Linux's `/proc`.

use crate::Result;
use std::fs;

#[derive(Default)]
pub struct Usage {
    pub cpu_micros: u64,
    pub rss_kib: u64,
    pub peak_rss_kib: u64,
}

/// Sums over `root` and its live descendants, leaving out `rig tools` children.
pub fn usage(root: u32) -> Result<Usage> {
    let pids = fs::read_dir("/proc")?.filter_map(|e| e.ok()?.file_name().to_str()?.parse().ok());
    let all: Vec<Process> = pids.filter_map(read).collect();
    let root = all.iter().find(|p| p.pid == root).ok_or("--pid: no such process")?;
    let mut pending = vec![root];
    let mut usage = Usage::default();
    while let Some(process) = pending.pop() {
        let status =
            fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap_or_default();
        usage.cpu_micros += cpu_micros(process.pid).unwrap_or(0);
        usage.rss_kib += kib(&status, "VmRSS:").unwrap_or(0);
        usage.peak_rss_kib += kib(&status, "VmHWM:").unwrap_or(0);
        pending.extend(all.iter().filter(|p| p.parent == process.pid && !is_rig_tools(p.pid)));
    }
    Ok(usage)
}

struct Process {
    pid: u32,
    parent: u32,
}

fn read(pid: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name, in parentheses, may hold spaces; the fields after it start at number 3.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Process { pid, parent: field(4)? as u32 })
}

/// User plus system time of all threads. `/proc/PID/stat` has it only in steps of 10 ms.
fn cpu_micros(pid: u32) -> Option<u64> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both calls only write through the pointers, which refer to live locals.
    let found = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    found.then_some(time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000)
}

fn kib(status: &str, key: &str) -> Option<u64> {
    let rest = status.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn is_rig_tools(pid: u32) -> bool {
    let cmdline = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let mut argv = cmdline.split('\0');
    argv.next().is_some_and(|program| program.ends_with("rig")) && argv.next() == Some("tools")
}
