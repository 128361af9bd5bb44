"""Measures one peer once, in a network namespace that has only loopback.

The namespace keeps peers off the network (one listens on every interface) and frees the ports.
"""

import http.client
import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import operations, probes
from .peers import MODEL_PORT, PEERS, PORT
from .scenarios import LOADS, MANY_TOOLS, TOOLS
from .stage import RIG_CORES, NoAnswerError, Stage

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    peer: str
    program: str
    rig: str
    log: str
    scenarios: list[str]
    concurrency: list[int]
    seconds: float


def can_isolate() -> bool:
    try:
        return isolated("true").returncode == 0
    except FileNotFoundError:
        return False


def run(job: Job) -> tuple[list[Result], bool]:
    """The results, and whether the job ran to its end."""
    done = isolated(sys.executable, "-m", __name__, json.dumps(asdict(job)))
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode == 0


def isolated(*argv: str) -> subprocess.CompletedProcess[bytes]:
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    loopback = ["sh", "-c", 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]
    return subprocess.run(
        [*unshare, *loopback, *argv],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=False,
    )


def measure(job: Job, stage: Stage) -> Iterator[Result]:
    for tools in (0, TOOLS, MANY_TOOLS):
        names = [name for name in job.scenarios if name in LOADS and LOADS[name].tools == tools]
        if stage.peer.launch is None:
            yield from loads(job, stage, names, MODEL_PORT, ["--tools", str(tools)])
        elif names:
            with stage.gateway(tools) as gateway:
                yield from loads(job, stage, names, PORT, ["--pid", str(gateway.process.pid)])
    for name in job.scenarios:
        if probe := probes.BY_NAME.get(name):
            yield {"scenario": name, **probe(stage)}
    if "operations" in job.scenarios:
        yield from operations.measure(stage, job.seconds / 4)


def loads(
    job: Job, stage: Stage, names: list[str], port: int, target: list[str]
) -> Iterator[Result]:
    flags = [*target, "--seconds", str(job.seconds), "--warmup", str(job.seconds / 5)]
    for name in names:
        for concurrency in job.concurrency:
            figures = stage.load(LOADS[name], port, [*flags, "--concurrency", str(concurrency)])
            yield {"scenario": name, **figures, "loadavg": os.getloadavg()[0]}


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    stage = Stage(PEERS[job.peer], job.program, job.rig, job.log)
    # Exiting by exception lets the `finally` blocks end the gateway and the model.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, RIG_CORES)
    try:
        with stage.model():
            for result in measure(job, stage):
                print(json.dumps({"peer": job.peer, **result}), flush=True)
    except (NoAnswerError, OSError, http.client.HTTPException, subprocess.SubprocessError) as error:
        sys.exit(f"{job.peer} gave no good answer: {error}\nIts output is in {job.log}")


if __name__ == "__main__":
    main()
