"""Draws the figures that `proxy.py --save` kept: python benchmarks/chart.py RESULTS SVG"""

import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median

from rig import loads
from rig.contenders import OURS, STOCK
from rig.rounds import Rounds, ratios

PANELS = [
    ("Requests a second", "higher", loads.SMALL, "rate"),
    ("Median latency", "lower", loads.SINGLE, "latency"),
    ("CPU per exchange", "lower", loads.SMALL, "cpu"),
    ("CPU per exchange", "lower", loads.HISTORY, "cpu"),
    ("CPU per exchange", "lower", loads.AGENT, "cpu"),
    ("CPU per streamed event", "lower", loads.PACED, "cpu"),
]
MARGIN, PANEL, NAMES, BARS, LINE = 20, 410, 135, 210, 22
LONGEST = 4
"""A bar past this ratio is cut, so that the others can be told apart."""
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --bar: #b6bec8; --ours: #2f81f7 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --bar: #4d5662 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title, text.ours { font-weight: 600 }
.note { font-size: 12px; fill: var(--faint) }
.paper { fill: var(--paper) }
.bar { fill: var(--bar) }
.bar.ours { fill: var(--ours) }
.range { stroke: var(--ink) }
.stock { stroke: var(--faint); stroke-dasharray: 2 3 }
.cut { stroke: var(--paper); stroke-width: 3 }
"""


def text(x: float, y: float, words: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{escape(words)}</text>'


def bars(rounds: Rounds, figure: str) -> Iterator[str]:
    # Direct has no CPU figure, and its others would dwarf the proxies'.
    each = {
        name: ratios(rounds, name, STOCK, figure) for name in rounds if "cpu" in rounds[name][0]
    }
    longest = min(LONGEST, max(max(values) for values in each.values()))

    def place(ratio: float) -> float:
        return round(NAMES + BARS * min(ratio / longest, 1), 1)

    for n, (name, values) in enumerate(each.items()):
        y, middle, kind = 42 + n * LINE, median(values), "ours" * (name == OURS)
        yield text(0, y + 12, name, kind)
        yield f'<path class="bar {kind}" d="M{NAMES} {y}H{place(middle)}v15H{NAMES}z"/>'
        if middle > longest:
            yield f'<path class="cut" d="M{place(middle) - 10} {y - 1}l-6 17"/>'
        else:
            yield f'<path class="range" d="M{place(min(values))} {y + 7.5}H{place(max(values))}"/>'
        yield text(place(max(values)) + 6, y + 12, f"{middle:.2f}", kind)
    yield f'<path class="stock" d="M{place(1)} 38v{len(each) * LINE}"/>'


def drawing(results: dict[str, Rounds], machine: str) -> Iterator[str]:
    panels = [panel for panel in PANELS if panel[2].name in results]
    tall = 60 + LINE * (max(map(len, results.values())) - 1)
    width, height = 2 * (MARGIN + PANEL), 90 + tall * math.ceil(len(panels) / 2)
    title = "Each proxy against stock mitmdump in the same run"
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">'
    yield f"<title>{title}</title><style>{STYLE}</style>"
    yield '<rect class="paper" width="100%" height="100%" rx="6"/>'
    yield text(MARGIN, 28, title, "title")
    yield text(
        MARGIN, 46, "A bar is the median of the rounds' ratios, and a line their range.", "note"
    )
    for n, (what, better, load, figure) in enumerate(panels):
        yield f'<g transform="translate({MARGIN + n % 2 * PANEL} {66 + n // 2 * tall})">'
        yield text(0, 12, what, "title")
        yield text(0, 29, f"{load.name}; {better} is better", "note")
        yield from bars(results[load.name], figure)
        yield "</g>"
    yield text(MARGIN, height - 16, machine, "note")
    yield "</svg>"


if __name__ == "__main__":
    saved = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text("\n".join(drawing(saved["loads"], saved["machine"])) + "\n")
