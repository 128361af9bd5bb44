"""The command line of benches/run: build, install, measure in turns, report."""

import argparse
import json
import platform
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import chart, measure, peers, programs, report, scenarios
from .measure import Job, Result

DESCRIPTION = """\
Builds toolmux in release, installs its peers, measures them side by side and prints the tables.
Every reply is checked. The exit status is 1 if toolmux gave a wrong one, or none.
Needs Linux, `unshare`, `ip`, and root or user namespaces.
"""
ENVIRONMENT = """\
environment:
  TOOLMUX_BIN, RIG_BIN  programs to use instead of building them
  PEERS_DIR             where the peers are installed (default: target/peers)
"""


def main() -> int:
    options = parse_options()
    if not measure.can_isolate():
        say("error: cannot make a network namespace; install util-linux and iproute2, and run as")
        say("root if this system does not allow user namespaces")
        return 1
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        jobs, notes = prepare(options)
        results, unfinished = take_turns(jobs, options.runs, options.out / "results.jsonl")
    except programs.UnavailableError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130

    wrong = {(r["peer"], r["scenario"]): r["first_error"] for r in results if r.get("errors")}
    notes += [f"{peer} did not finish: see {peer}.log" for peer in sorted(unfinished)]
    notes += [f"{peer} failed requests in {name}: {why!r}" for (peer, name), why in wrong.items()]
    setting = f"{machine()}; {options.runs} run(s) of {options.seconds:g} s per measurement."
    text = "\n\n".join([setting, report.render(results), *notes]) + "\n"
    print(text, end="")
    (options.out / "report.md").write_text(text)
    (options.out / "chart.svg").write_text(chart.render(results))
    say(f"\nThe report, the raw results and the gateways' logs are in {options.out}")
    return int("toolmux" in unfinished or any(peer == "toolmux" for peer, _ in wrong))


def prepare(options: argparse.Namespace) -> tuple[list[Job], list[str]]:
    """A job for each peer that can be had, and a note for each that cannot."""
    say("Preparing the rig")
    rig = programs.rig()
    jobs, notes = [], []
    for peer in options.peers:
        names = [name for name in options.scenarios if name in peers.PEERS[peer].scenarios]
        if not names:
            continue
        say(f"Preparing {peer}")
        try:
            program = programs.gateway(peer, rig)
        except programs.UnavailableError as error:
            if peer == "toolmux":
                raise
            notes.append(f"{peer} was skipped: {error}")
            say(notes[-1])
            continue
        log = options.out.resolve() / f"{peer}.log"
        log.write_text("")
        paths = str(program), str(rig), str(log)
        jobs.append(Job(peer, *paths, names, options.concurrency, options.seconds))
    return jobs, notes


def take_turns(jobs: list[Job], runs: int, raw: Path) -> tuple[list[Result], set[str]]:
    """Peers alternate, so that a slow spell on the machine does not fall on one of them."""
    results, unfinished = [], set()
    for run in range(1, runs + 1):
        for job in jobs:
            say(f"Run {run} of {runs}: {job.peer}")
            measured, finished = measure.run(job)
            results += measured
            raw.write_text("".join(f"{json.dumps(result)}\n" for result in results))
            if not finished:
                unfinished.add(job.peer)
    return results, unfinished


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cpu = f"{len(models)} x {models[0]}" if models else platform.machine()
    return f"{cpu}, Linux {platform.release()}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=DESCRIPTION,
        epilog="\n".join([peers.DESCRIPTIONS, scenarios.DESCRIPTIONS, ENVIRONMENT]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    for flag, names in (("--peers", tuple(peers.PEERS)), ("--scenarios", scenarios.ALL)):
        add(flag, type=some_of(names), default=names, metavar="A,B", help="default: all")
    add("--runs", type=count, default=3, metavar="N", help="each with new processes; default: 3")
    add("--seconds", type=seconds, default=2, metavar="S", help="per measurement; default: 2")
    add("--concurrency", type=counts, default=[1, 32], metavar="N,M", help="default: 1,32")
    default_out = programs.ROOT / "target/bench"
    add("--out", type=Path, default=default_out, metavar="DIR", help="default: target/bench")
    return parser.parse_args()


def some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = text.split(",")
        if unknown := [name for name in chosen if name not in names]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(names)}")
        return [name for name in names if name in chosen]

    return parse


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
