"""Starts the scripted model and a gateway, each on its own cores, and asks single questions."""

import contextlib
import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import processes
from .peers import MODEL_PORT, PEERS, PORT, Launch, Peer, Setting
from .scenarios import CHATS, LOADS, McpCall, Request

# Left to the scheduler, latency halves or doubles with where the processes happen to land.
CORES = sorted(os.sched_getaffinity(0))
RIG_CORES, GATEWAY_CORES = CORES[: max(1, len(CORES) // 2)], CORES[len(CORES) // 2 :]
START_SECONDS = 60
REQUEST_TIMEOUT_SECONDS = 10


class NoAnswerError(Exception):
    """A gateway, or the model, never gave a good answer."""


@dataclass(frozen=True)
class Gateway:
    process: subprocess.Popen[bytes]
    ready_ms: float


@dataclass(frozen=True)
class Stage:
    peer: Peer
    program: str
    rig: str
    log: str

    @contextlib.contextmanager
    def model(self) -> Iterator[None]:
        launch = Launch([self.rig, "model", "--port", str(MODEL_PORT)])
        with self.running(launch, Path.cwd(), RIG_CORES):
            first_good(PEERS["direct"], CHATS["pass-through"], MODEL_PORT, time.monotonic(), 5)
            yield

    @contextlib.contextmanager
    def gateway(self, tools: int, linger: int = 0) -> Iterator[Gateway]:
        """A gateway with no stored state, once it has given one good answer."""
        assert self.peer.launch is not None
        request = next(r for r in LOADS.values() if isinstance(r, Request) and r.tools == tools)
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder)
            launch = self.peer.launch(Setting(self.program, self.rig, home, tools, linger))
            since = time.monotonic()
            with self.running(launch, home, GATEWAY_CORES) as process:
                ready_ms = first_good(
                    self.peer, request, PORT, since, START_SECONDS, lambda: process.poll() is None
                )
                yield Gateway(process, ready_ms)

    def load(self, request: Request | McpCall, port: int, flags: list[str]) -> dict[str, Any]:
        """The figures of one `rig load`."""
        path, body = self.peer.encode(request)
        argv = [self.rig, "load", "--url", f"http://127.0.0.1:{port}{path}", *flags]
        argv += ["--body-file", "/dev/stdin", "--expect", request.expect]
        argv += ["--timeout", str(REQUEST_TIMEOUT_SECONDS)]
        for header, value in self.peer.headers.items():
            argv += ["--header", f"{header}: {value}"]
        return dict(json.loads(subprocess.check_output(argv, input=body, text=True)))

    def mcp_servers(self, gateway: Gateway) -> list[int]:
        family = processes.descendants(gateway.process.pid)
        return [pid for pid in family if processes.argv(pid)[:2] == [self.rig, "tools"]]

    @contextlib.contextmanager
    def running(
        self, launch: Launch, home: Path, cores: list[int]
    ) -> Iterator[subprocess.Popen[bytes]]:
        # A peer gets none of the caller's keys, settings or proxies.
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **launch.env}
        with open(self.log, "ab") as log:
            process = subprocess.Popen(
                launch.argv,
                cwd=home,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )
        try:
            yield process
        finally:
            if process.poll() is None:
                processes.kill([process.pid, *processes.descendants(process.pid)])
            process.wait()


@contextlib.contextmanager
def post(peer: Peer, request: Request, port: int) -> Iterator[http.client.HTTPResponse]:
    path, body = peer.encode(request)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=15)) as client:
        client.request("POST", path, body, {"content-type": "application/json", **peer.headers})
        yield client.getresponse()


def first_good(
    peer: Peer,
    request: Request,
    port: int,
    since: float,
    seconds: float,
    alive: Callable[[], bool] = lambda: True,
) -> float:
    """Milliseconds from `since` to a good answer. The pauses add about 2% to it at most."""
    last = "it exited"
    while (waited := time.monotonic() - since) < seconds and alive():
        try:
            with post(peer, request, port) as reply:
                text = reply.read().decode(errors="replace")
            if reply.status == 200 and request.expect in text:
                return round((time.monotonic() - since) * 1000, 1)
            last = f"{reply.status}: {text[:300]}"
        except (OSError, http.client.HTTPException) as error:
            last = repr(error)
        time.sleep(max(0.001, waited / 50))
    raise NoAnswerError(last)
