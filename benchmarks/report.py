"""Tables and charts, for the terminal and for docs/performance.md."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, Python {platform.python_version()}"


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(rows: Iterable[Sequence[str]]) -> str:
    head, *body = rows
    return "\n".join(map(row, (head, ["---"] * len(head), *body)))


def write_section(name: str, text: str) -> None:
    """Replace what stands between the page's `<!-- name -->` and `<!-- /name -->`."""
    before, opening, rest = PAGE.read_text().partition(f"<!-- {name} -->")
    _, closing, after = rest.partition(f"<!-- /{name} -->")
    if not closing:
        raise SystemExit(f"{PAGE} has no section {name!r}")
    PAGE.write_text(f"{before}{opening}\n{text}\n{closing}{after}")


def bar_chart(panels: Mapping[str, Mapping[str, float]], highlight: str) -> str:
    """An SVG with a panel of labelled bars for each title, two abreast. Each has its own scale, from zero."""
    width, line, longest = 400, 22, 240
    height = line * (max(map(len, panels.values())) + 2)
    shapes = []
    for number, (title, bars) in enumerate(panels.items()):
        left, top = 16 + number % 2 * width, 28 + number // 2 * height
        shapes.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>')
        for place, (name, value) in enumerate(bars.items(), 1):
            y, length = top + place * line, longest * value / max(bars.values())
            colour = "#0969da" if name == highlight else "#afb8c1"
            shapes += [
                f'<text x="{left + 70}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{left + 78}" y="{y - 13}" width="{length:.1f}" height="16" fill="{colour}"/>',
                f'<text x="{left + 84 + length:.1f}" y="{y}">{value:.1f}</text>',
            ]
    size = f'width="{2 * width}" height="{(len(panels) + 1) // 2 * height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
