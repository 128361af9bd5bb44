"""Draws how many times toolmux's CPU each gateway takes, with one client."""

from collections.abc import Iterable
from statistics import median

from .measure import Result
from .peers import RIVALS
from .scenarios import CHATS

COLOURS = {
    "toolmux": "#5b54e0",
    **dict(zip(RIVALS, ("#8a8f98", "#c2873a", "#3a9b8f"), strict=True)),
}
LEFT, WIDTH, BAR = 130, 430, 16
LONGEST = 14  # times; a longer bar is cut, and keeps its label


def render(results: Iterable[Result]) -> str:
    runs = [r for r in results if r.get("concurrency") == 1 and r.get("cpu_us_per_request")]
    shapes, y = ['<text x="0" y="14">CPU for each request, as a multiple of toolmux\'s</text>'], 30
    for scenario in CHATS:
        cpu = {
            peer: median(values)
            for peer in COLOURS
            if (
                values := [
                    r["cpu_us_per_request"]
                    for r in runs
                    if (r["peer"], r["scenario"]) == (peer, scenario)
                ]
            )
        }
        if "toolmux" not in cpu:
            continue
        shapes.append(f'<text x="0" y="{y + 12}">{scenario}</text>')
        for peer, value in cpu.items():
            times = value / cpu["toolmux"]
            length = round(WIDTH * min(times, LONGEST) / LONGEST)
            size = f'width="{length}" height="{BAR - 3}"'
            shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[peer]}"/>')
            shapes.append(f'<text x="{LEFT + length + 6}" y="{y + 11}">{peer} {times:.1f}</text>')
            y += BAR
        y += BAR // 2
    size = f'width="{LEFT + WIDTH + 100}" height="{y}"'
    style = 'font-family="sans-serif" font-size="12" fill="#777"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *shapes, "</svg>\n"]
    )
