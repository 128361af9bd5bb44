"""Times what a person does to toolmux, on a usual set-up and on one ten times as large.

The CPU figure is the daemon's plus, for a command, that of its own process.
"""

import contextlib
import http.client
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import processes
from .peers import PORT, Launch, Setting
from .scenarios import LARGE, TOOLS, McpCall, Request
from .stage import GATEWAY_CORES, START_SECONDS, NoAnswerError, Stage, first_good

Figures = dict[str, float | str]

# The usual set-up. Each server has TOOLS tools.
SERVERS, RULES, PAST_REQUESTS, RESULT_BYTES = 4, 20, 1000, 20_000
ROUND = Request("call 1 200", answer="done tools=0 history=0 results=1.")
PAST = Request("call 10 200", answer="done tools=0 history=0 results=10.")
FEWEST_REPEATS = 3


@dataclass(frozen=True)
class Daemon:
    """The ways to reach it. Each gives the reply as text."""

    program: str
    home: Path
    connection: http.client.HTTPConnection
    headers: dict[str, str]

    def ask(self, path: str, body: str | None = None) -> str:
        self.connection.request("GET" if body is None else "POST", path, body, self.headers)
        return self.connection.getresponse().read().decode()

    def spawn(self, *args: str) -> subprocess.Popen[str]:
        argv = [self.program, "--config", "config.toml", *args]
        env, pipe = {"PATH": os.environ["PATH"], "HOME": str(self.home)}, subprocess.PIPE
        return subprocess.Popen(
            argv, cwd=self.home, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def command(self, *args: str) -> str:
        process = self.spawn(*args)
        output = "".join(process.communicate())
        if process.returncode:
            raise NoAnswerError(f"toolmux {args[0]}: {output[:300]}")
        return output

    def edit_and_reload(self) -> str:
        config = self.home / "config.toml"
        text = config.read_text()
        swap = ('"ask"', '"deny"') if '"ask"' in text else ('"deny"', '"ask"')
        config.write_text(text.replace(*swap))
        return self.ask("/admin/reload", "")


def measure(stage: Stage, seconds: float) -> Iterator[Figures]:
    for scale, suffix in ((1, ""), (10, LARGE)):
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in at_scale(stage, Path(folder), scale, seconds):
                yield {"scenario": name + suffix, **figures}


def at_scale(stage: Stage, home: Path, scale: int, seconds: float) -> Iterator[tuple[str, Figures]]:
    launch = configure(stage, home, scale)
    with stage.running(launch, home, GATEWAY_CORES) as process:
        first_good(stage.peer, ROUND, PORT, time.monotonic(), START_SECONDS)
        fill_history(stage, PAST_REQUESTS * scale)
        process.terminate()
        process.wait()

    since = time.monotonic()
    with stage.running(launch, home, GATEWAY_CORES) as process:
        ready_ms = first_good(stage.peer, ROUND, PORT, since, START_SECONDS)
        cpu_us = processes.cpu_seconds(process.pid) * 1e6
        yield "start-with-history", {"cpu_us_per_request": cpu_us, "p50_ms": ready_ms}

        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)
        daemon = Daemon(stage.program, home, connection, stage.peer.headers)
        while '"starting"' in daemon.ask("/admin/servers"):
            time.sleep(0.05)
        with contextlib.closing(connection), daemon.spawn("mcp") as bridge:
            for name, (expect, act) in actions(stage, daemon, bridge, scale).items():
                yield name, repeat(act, expect, seconds, [process.pid, bridge.pid])


def configure(stage: Stage, home: Path, scale: int) -> Launch:
    assert stage.peer.launch is not None
    setting = Setting(stage.program, stage.rig, home, TOOLS, linger=0)
    launch = stage.peer.launch(setting)
    entry = f"{{ command = {json.dumps(stage.rig)}, args = {json.dumps(setting.server_args)} }}"
    names = [f"more{n}" for n in range(1, SERVERS * scale)]
    lines = [f"mcp_servers.{name} = {entry}" for name in names]
    for n in range(RULES * scale):
        tools = f"mcp__{names[n % len(names)]}__*_{n % (TOOLS - 1) + 1}"
        lines.append(f'[[permissions.rules]]\ntool = "{tools}"\ndecision = "ask"')
    with (home / "config.toml").open("a") as config:
        config.write("\n" + "\n".join(lines))
    return launch


def fill_history(stage: Stage, requests: int) -> None:
    flags = ["--max-requests", str(requests), "--seconds", "600", "--warmup", "0"]
    figures = stage.load(PAST, PORT, flags)
    if figures["errors"]:
        raise NoAnswerError(figures["first_error"])


def actions(
    stage: Stage, daemon: Daemon, bridge: subprocess.Popen[str], scale: int
) -> dict[str, tuple[str, Callable[[], str]]]:
    """What to do, by name, with a text that a good reply holds."""

    def relay(message: dict[str, object]) -> str:
        assert bridge.stdin is not None
        assert bridge.stdout is not None
        print(json.dumps(message), file=bridge.stdin, flush=True)
        return bridge.stdout.readline()

    def rpc(method: str, **params: object) -> dict[str, object]:
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    client = {"name": "rig", "version": "1"}
    relay(rpc("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client))
    ask, command = daemon.ask, daemon.command
    last, echo, echoed = f"more{SERVERS * scale - 1}", "mcp__rig__echo", "quick brown fox"
    arguments = json.dumps({"bytes": RESULT_BYTES * scale})
    return {
        "round-with-rules": (ROUND.expect, lambda: ask(*stage.peer.encode(ROUND))),
        "admin-servers": (last, lambda: ask("/admin/servers")),
        "admin-tools": (last, lambda: ask("/admin/tools")),
        "admin-search": ("records_7", lambda: ask("/admin/tools?q=records+of+collection+7")),
        "admin-call": (echoed, lambda: ask(f"/admin/tools/{echo}/call", arguments)),
        "admin-calls": ('"echo"', lambda: ask("/admin/calls")),
        "admin-calls-no-match": ('"calls":[]', lambda: ask(f"/admin/calls?server={last}")),
        "admin-runs": ("chat/rig", lambda: ask("/admin/runs")),
        "admin-stats": ("calls", lambda: ask("/admin/stats")),
        "metrics": (last, lambda: ask("/metrics")),
        "mcp-tools": (last, lambda: ask("/mcp", json.dumps(rpc("tools/list")))),
        "stdio-tools": (last, lambda: relay(rpc("tools/list"))),
        "stdio-call": (echoed, lambda: relay(McpCall(RESULT_BYTES * scale).message)),
        "cli-list": (last, lambda: command("list")),
        "cli-tools": (last, lambda: command("tools")),
        "cli-call": (echoed, lambda: command("call", echo, arguments)),
        "cli-chat": (ROUND.expect, lambda: command("chat", "-m", "chat/rig", ROUND.command)),
        "cli-check": (f"{SERVERS * scale} servers", lambda: command("check")),
        "reload": (last, daemon.edit_and_reload),
    }


def repeat(act: Callable[[], str], expect: str, seconds: float, pids: list[int]) -> Figures:
    def cpu_seconds() -> float:
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return commands.ru_utime + commands.ru_stime + sum(map(processes.cpu_seconds, pids))

    def timed() -> float:
        since = time.monotonic()
        if expect not in (reply := act()):
            raise NoAnswerError(f"expected {expect!r} in {reply[:300]!r}")
        return (time.monotonic() - since) * 1000

    first_ms, before = timed(), cpu_seconds()
    times: list[float] = []
    deadline = time.monotonic() + seconds
    while len(times) < FEWEST_REPEATS or time.monotonic() < deadline:
        times.append(timed())
    cpu_us = (cpu_seconds() - before) * 1e6 / len(times)
    return {"cpu_us_per_request": cpu_us, "p50_ms": median(times), "first_ms": first_ms}
