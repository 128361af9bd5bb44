"""The scenarios that watch one event instead of applying load."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Callable
from statistics import median

from . import processes
from .peers import PORT
from .scenarios import CHATS, TOOLS, Request
from .stage import NoAnswerError, Stage, first_good, post

Figures = dict[str, float | None]

SETTLE_SECONDS = 1
RECOVERY_SECONDS = 5
IDLE_SECONDS = 5
OPEN_STREAMS = 5000


def start(stage: Stage) -> Figures:
    with stage.gateway(TOOLS if stage.peer.has_mcp else 0) as gateway:
        time.sleep(SETTLE_SECONDS)
        pid = gateway.process.pid
        own = {pid, *processes.descendants(pid)} - set(stage.mcp_servers(gateway))
        rss, before = processes.rss_mib(own), processes.wakeups(own)
        time.sleep(IDLE_SECONDS)
        return {
            "ready_ms": gateway.ready_ms,
            "idle_rss_mib": round(rss, 1),
            "wakeups": processes.wakeups(own) - before,
            "binary_mib": round(processes.program_mib(pid), 1),
        }


def open_streams(stage: Stage) -> Figures:
    with stage.gateway(TOOLS) as gateway, contextlib.ExitStack() as streams:
        for _ in range(OPEN_STREAMS):
            reply = streams.enter_context(post(stage.peer, Request("hold", stream=True), PORT))
            if reply.status != 200:
                raise NoAnswerError(reply.read(300))
        beside = [
            first_good(stage.peer, CHATS["tool-round"], PORT, time.monotonic(), 5)
            for _ in range(200)
        ]
        return {
            "rss_mib": round(processes.rss_mib({gateway.process.pid}), 1),
            "p50_ms": median(beside),
        }


def really_streams(stage: Stage) -> Figures:
    """After a tool round the model drips t0 to t9 over 450 ms: do they arrive as far apart?"""
    first, last = b"t0 ", b"t9 "
    seen: dict[bytes, float] = {}
    with stage.gateway(TOOLS), post(stage.peer, Request("drip 1 200", stream=True), PORT) as reply:
        for line in reply:
            for word in (first, last):
                if word in line:
                    seen.setdefault(word, time.monotonic())
    return {"spread_ms": round((seen[last] - seen[first]) * 1000) if len(seen) == 2 else None}


def child_killed(stage: Stage) -> Figures:
    with stage.gateway(TOOLS) as gateway:
        time.sleep(SETTLE_SECONDS)
        servers = stage.mcp_servers(gateway)
        processes.kill(servers)
        since, back_ms = time.monotonic(), None
        with contextlib.suppress(NoAnswerError):
            back_ms = first_good(stage.peer, CHATS["tool-round"], PORT, since, RECOVERY_SECONDS)
        return {"children": len(servers), "back_ms": back_ms}


def signalled(stage: Stage, number: signal.Signals) -> Figures:
    """The server outlives its stdin here, so it goes only if the gateway arranges that."""
    with stage.gateway(TOOLS, linger=30) as gateway:
        servers = stage.mcp_servers(gateway)
        since, exit_ms = time.monotonic(), None
        gateway.process.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            gateway.process.wait(15)
            exit_ms = round((time.monotonic() - since) * 1000)
        time.sleep(SETTLE_SECONDS)
        orphans = [pid for pid in servers if processes.is_alive(pid)]
        processes.kill(orphans)
        return {"children": len(servers), "orphans": len(orphans), "exit_ms": exit_ms}


BY_NAME: dict[str, Callable[[Stage], Figures]] = {
    "start": start,
    "open-streams": open_streams,
    "really-streams": really_streams,
    "child-killed": child_killed,
    "sigterm": lambda stage: signalled(stage, signal.SIGTERM),
    "sigkill": lambda stage: signalled(stage, signal.SIGKILL),
}
