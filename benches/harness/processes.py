"""Finds, weighs and ends the processes that a measurement started, through /proc."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from pathlib import Path


def descendants(root: int) -> list[int]:
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    children = [pid for pid in pids if stat(pid)[1:2] == [str(root)]]
    return children + [pid for child in children for pid in descendants(child)]


def argv(pid: int) -> list[str]:
    return read(pid, "cmdline").split("\0")


def is_alive(pid: int) -> bool:
    return stat(pid)[:1] not in ([], ["Z"])


def rss_mib(pids: Iterable[int]) -> float:
    pages = sum(int(fields[21]) for fields in map(stat, pids) if fields)
    return pages * os.sysconf("SC_PAGESIZE") / (1 << 20)


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The id is that of clock_getcpuclockid(3), which Python lacks."""
    return time.clock_gettime(~pid << 3 | 2)


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third (state) on: the name before may hold spaces."""
    return read(pid, "stat").rpartition(")")[2].split()


def read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def wakeups(pids: Iterable[int]) -> int:
    """How often their threads have gone to sleep."""
    statuses = (
        status.read_text() for pid in pids for status in Path(f"/proc/{pid}/task").glob("*/status")
    )
    return sum(int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for status in statuses)


def program_mib(pid: int) -> float:
    """For an interpreter, this leaves out what it loads."""
    return Path(f"/proc/{pid}/exe").stat().st_size / 2**20
