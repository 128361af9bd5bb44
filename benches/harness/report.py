"""Turns results into Markdown tables. A cell is `median (min-max)` over the runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from .measure import Result
from .peers import RIVALS
from .scenarios import GROWS_FROM, LARGE

Runs = list[Result]
Table = dict[str, Runs]

CPU = "cpu_us_per_request"
COLUMNS = (
    *(CPU, "p50_ms", "p99_ms", "added_p50_ms", "added_p99_ms", "rps", "errors"),
    *("peak_rss_mib", "ready_ms", "idle_rss_mib", "spread_ms", "children", "back_ms", "orphans"),
    *("exit_ms", "rss_mib", "wakeups", "binary_mib", "first_ms"),
)
COMPARED = (CPU, "ready_ms", "idle_rss_mib")


def render(results: Iterable[Result]) -> str:
    tables: dict[str, Table] = defaultdict(lambda: defaultdict(list))
    for result in results:
        tables[title_of(result["scenario"], result)][result["peer"]].append(result)
    alone = {
        title: table["toolmux"]
        for title, table in tables.items()
        if list(table) == ["toolmux"] and CPU in table["toolmux"][0]
    }
    parts = [figures(t, with_added_latency(table)) for t, table in tables.items() if t not in alone]
    if alone:
        parts.append(figures("toolmux alone", alone))
    if rows := list(growth(tables)):
        head = ["CPU µs", "smaller", "larger", "times the CPU", "times the input"]
        parts.append(markdown(head, rows))
    if rows := [row for title, table in tables.items() for row in ratios(title, table)]:
        head = ["lower is better", "figure", "toolmux", "best peer", "its figure", "ratio"]
        parts.append(markdown(head, rows))
    return "\n\n".join(parts)


def title_of(scenario: str, result: Result) -> str:
    return scenario + (f", concurrency {result['concurrency']}" if "concurrency" in result else "")


def growth(tables: dict[str, Table]) -> Iterator[list[str]]:
    """Cost grows in line with the input where the first ratio is no more than the second."""
    ours = {title: runs for title, table in tables.items() if (runs := table.get("toolmux"))}
    for title, runs in ours.items():
        name = runs[0]["scenario"]
        sibling, times = GROWS_FROM.get(name, (name.removesuffix(LARGE), 10))
        small, large = known(ours.get(title_of(sibling, runs[0]), []), CPU), known(runs, CPU)
        if sibling != name and small and large:
            cells = median(small), median(large), median(large) / median(small), times
            yield [title, *map(number, cells)]


def with_added_latency(table: Table) -> Table:
    """Adds how much slower each run was than `direct`, when that was measured."""
    extended = {peer: [dict(run) for run in runs] for peer, runs in table.items()}
    gateways = [run for peer, runs in extended.items() if peer != "direct" for run in runs]
    for figure in ("p50_ms", "p99_ms"):
        if base := known(table.get("direct", []), figure):
            for run in gateways:
                run[f"added_{figure}"] = None if run[figure] is None else run[figure] - median(base)
    return extended


def figures(title: str, table: Table) -> str:
    columns = [name for name in COLUMNS if any(name in runs[0] for runs in table.values())]
    rows = [
        [peer, str(len(runs)), *(cell(runs, name) for name in columns)]
        for peer, runs in table.items()
    ]
    return markdown([title, "runs", *columns], rows)


def ratios(title: str, table: Table) -> Iterator[list[str]]:
    """A peer that failed some requests still competes, on its good ones, and is marked."""
    for figure in COMPARED:
        medians = {peer: median(v) for peer, runs in table.items() if (v := known(runs, figure))}
        rivals = [peer for peer in RIVALS if peer in medians]
        if "toolmux" in medians and rivals:
            best = min(rivals, key=medians.__getitem__)
            ours, theirs = (
                number(medians[peer]) + (" (errors)" if any(known(table[peer], "errors")) else "")
                for peer in ("toolmux", best)
            )
            yield [title, figure, ours, best, theirs, f"{medians['toolmux'] / medians[best]:.2f}"]


def known(runs: Runs, figure: str) -> list[float]:
    return [run[figure] for run in runs if run.get(figure) is not None]


def cell(runs: Runs, figure: str) -> str:
    if not (values := known(runs, figure)):
        return "none" if figure in runs[0] else ""
    text = number(median(values))
    if min(values) != max(values):
        text += f" ({number(min(values))}-{number(max(values))})"
    missing = len(runs) - len(values)
    return f"{text}; none in {missing}" if missing else text


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def markdown(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
