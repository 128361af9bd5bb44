//! The `process_*` metrics, under the names that every Prometheus client gives them.

use std::fs;

use prometheus_client::metrics::counter::ConstCounter;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::Page;

/// Writes nothing where there is no `/proc`.
pub fn write(page: &mut Page) -> Option<()> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // Numbered as in proc_pid_stat(5). The second is the program's name, which may hold spaces.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<usize>().ok();
    let ticks = clock_ticks_per_second() as usize;

    let cpu = ConstCounter::new((field(14)? + field(15)?) as f64 / ticks as f64);
    page.0.register("process_cpu_seconds", "User and system time", cpu);
    page.gauge("process_threads", "Threads", field(20)?);
    page.gauge("process_virtual_memory_bytes", "Address space in use", field(23)?);
    page.gauge(
        "process_resident_memory_bytes",
        "Memory in use, without the servers",
        field(24)? * page_size(),
    );
    page.gauge(
        "process_open_fds",
        "Open file descriptors",
        fs::read_dir("/proc/self/fd").ok()?.count(),
    );
    if let Some(most) = getrlimit(Resource::Nofile).current {
        page.gauge("process_max_fds", "The limit on open file descriptors", most as usize);
    }
    let system = fs::read_to_string("/proc/stat").ok()?;
    let boot: usize = system.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
    page.gauge(
        "process_start_time_seconds",
        "When it started, in seconds since 1970",
        boot + field(22)? / ticks,
    );
    Some(())
}
