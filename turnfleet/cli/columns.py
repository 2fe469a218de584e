"""Lining text up, by the cells that it takes on the screen."""

import shutil
import sys
from collections.abc import Sequence

import click
from rich.cells import cell_len, set_cell_size

from turnfleet.cli.terminal import spelled_out

_COLOURS = {"running": "green", "queued": "cyan", "waiting": "yellow", "paused": "magenta", "failed": "red"}


def screen_width() -> int:
    return max(60, shutil.get_terminal_size((120, 0)).columns)


def cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"


def padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Ids must stay whole to be copied, so only the last column is cut, and only on a terminal."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = max(20, screen_width() - sum(widths[:-1]) - 2 * len(widths[:-1])) if sys.stdout.isatty() else widths[-1]
    lines = []
    for row in cells:
        shown = [*map(padded, row[:-1], widths), cut(row[-1], room)]
        if "STATE" in header:
            column = header.index("STATE")
            shown[column] = click.style(shown[column], fg=_COLOURS.get(row[column]))
        lines.append("  ".join(shown).rstrip())
    return "\n".join([click.style(click.unstyle(lines[0]), bold=True), *lines[1:]])


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else spelled_out(str(value))
