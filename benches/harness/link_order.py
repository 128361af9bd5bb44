"""Rewrites link-order.txt from the functions that toolmux runs. Needs valgrind and binutils.

cd benches && python3 -m harness.link_order
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from . import measure, programs
from .peers import PEERS, PORT, Launch, Setting, toolmux
from .scenarios import CHATS, TOOLS
from .stage import CORES, START_SECONDS, Stage, first_good, post

REQUESTS = 40
CALLGRIND = ["valgrind", "--tool=callgrind", "--demangle=no", "--callgrind-out-file=calls"]
# What changes with the compiler or with any dependency, in Rust's two kinds of symbol.
HASHES = re.compile(r"(?<=17h)[0-9a-f]{16}E.*|(?<=Cs)[0-9A-Za-z]{8,11}(?=_)")


def main() -> int:
    if len(sys.argv) == 1:
        os.environ["CARGO_PROFILE_RELEASE_STRIP"] = "false"
        rig = programs.rig()
        paths = str(programs.gateway("toolmux", rig)), str(rig)
        return measure.isolated(sys.executable, "-m", "harness.link_order", *paths).returncode

    stage = Stage(PEERS["toolmux"], sys.argv[1], sys.argv[2], os.devnull)
    daemon = calls_of_daemon(stage)
    groups = {
        "The reaper.": set(calls_of_reaper(stage)),
        "Each request.": {name for name, calls in daemon.items() if calls >= REQUESTS},
        "Starting.": set(daemon),
    }
    symbols = subprocess.check_output(["nm", "--defined-only", "-j", stage.program], text=True)
    ours, listed = set(symbols.split()), set[str]()
    text = "# Written by benches/harness/link_order.py, and read by build.rs."
    for title, names in groups.items():
        patterns = {HASHES.sub("*", name) for name in names & ours} - listed
        listed |= patterns
        text += "\n".join([f"\n# {title}", *sorted(patterns), ""])
    (programs.ROOT / "link-order.txt").write_text(text)
    return 0


def calls_of_daemon(stage: Stage) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder, stage.model():
        home = Path(folder)
        launch = toolmux(Setting(stage.program, stage.rig, home, TOOLS, 0))
        with stage.running(Launch(CALLGRIND + launch.argv, launch.env), home, CORES) as daemon:
            first_good(stage.peer, CHATS["tool-round"], PORT, time.monotonic(), START_SECONDS)
            for scenario in ("tool-round", "tool-round-stream") * REQUESTS:
                with post(stage.peer, CHATS[scenario], PORT) as reply:
                    reply.read()
            daemon.terminate()
            daemon.wait()
        return read_calls(home / "calls")


def calls_of_reaper(stage: Stage) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        argv = [*CALLGRIND, stage.program, "reap", "nobody"]
        subprocess.run(argv, cwd=folder, input=b"\n", capture_output=True, check=True)
        return read_calls(Path(folder, "calls"))


def read_calls(file: Path) -> Counter[str]:
    """callgrind spells a name out only the first time, and later gives its number."""
    names, calls = dict[str, str](), Counter[str]()
    mention = r"^c?fn=\((\d+)\)(?: ([^'\n]+).*)?(?:\ncalls=(\d+))?"
    for number, name, count in re.findall(mention, file.read_text(), re.MULTILINE):
        calls[names.setdefault(number, name)] += int(count or 0)
    return calls


if __name__ == "__main__":
    sys.exit(main())
