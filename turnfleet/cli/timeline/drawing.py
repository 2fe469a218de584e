"""Drawing turns: a line for each row, with a bar that shows when it waited and when it ran."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import click
from rich.cells import cell_len

from turnfleet.cli.columns import cut, padded
from turnfleet.cli.figures import dollars, duration, moment
from turnfleet.cli.terminal import one_line
from turnfleet.cli.timeline.rows import Row, Turn

_STEPS_PER_AXIS = 5
"""On one axis for all of a long turn, every bar would be a dot."""
_TIME_WIDTH = 8
_COLOURS = {"step": "blue", "call": "green", "summary": "magenta", "compaction": "magenta", "transition": "yellow"}
_MARKS = {"transition": "↻", "compaction": "✂", "summary": "✂", "note": "·"}


class _Line(NamedTuple):
    row: Row
    indent: str

    @property
    def label(self) -> str:
        row = self.row
        name = f"{row.name} → {row.subagent.agent}" if row.subagent else row.name
        if row.kind == "step":
            return f"{self.indent}{name} · {one_line(row.reason)}" if row.reason else self.indent + name
        return f"{self.indent}{_MARKS.get(row.kind, ' ')} {one_line(name)}"


@dataclass(frozen=True)
class _Axis:
    start: float
    end: float
    cells: int

    def bar(self, row: Row, now: float) -> str:
        end = now if row.end is None else row.end
        first = min(self._cell(row.start), self.cells - 1)
        last = max(self._cell(end), first + 1)
        running_from = row.subagent.start if row.subagent else row.running_from
        ran = 0 if running_from is None else min(max(last - self._cell(running_from), 1), last - first)
        drawn = "╵" if row.start == end and not ran else "┄" * (last - first - ran) + "━" * ran
        drawn = drawn[:-1] + "▶" if row.end is None else drawn
        return " " * first + click.style(drawn, fg=_colour(row)) + " " * (self.cells - first - len(drawn))

    def ruler(self, origin: float) -> str:
        left, right = duration(self.start - origin) if self.start > origin else "0", duration(self.end - origin)
        return f"{left} {'─' * max(0, self.cells - len(left) - len(right) - 2)} {right}"

    def _cell(self, at: float) -> int:
        share = (at - self.start) / (self.end - self.start) if self.end > self.start else 0
        return round(min(max(share, 0), 1) * self.cells)


def draw(turn: Turn, width: int, now: float) -> Iterator[str]:
    if not turn.id:
        for row in turn.rows:
            told = ": ".join(filter(None, (one_line(row.name), _detail(row))))
            yield click.style(cut(f"{moment(row.start)} · {told}", width), dim=True)
        return
    models = dict.fromkeys(row.model for row in turn.rows if row.model)
    facts = [turn.agent, *models, moment(turn.start)]
    yield click.style(f"Turn {turn.number}", bold=True) + f"  {one_line(' · '.join(filter(None, facts)))}"
    yield cut(f"  ▶ {one_line(turn.input)}", width)
    for number, rows in enumerate(_parts(turn.rows)):
        yield from _draw_part(list(_nested(rows, "")), turn.start, rows[0].start if number else turn.start, width, now)
    if turn.text:
        yield cut(f"  ◀ {one_line(turn.text)}", width)
    lasted = duration((turn.end or now) - turn.start)
    ending = f"{turn.status} ({one_line(turn.reason)})" if turn.status else "under way"
    mark, colour = {"completed": ("✓", "green"), "": ("…", "yellow")}.get(turn.status, ("✗", "red"))
    yield click.style(f"  {mark} {ending}", fg=colour) + f" · {lasted} · {dollars(turn.cost_usd)}"


def _parts(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    steps = [index for index, row in enumerate(rows) if row.kind == "step"]
    cuts = [0, *steps[_STEPS_PER_AXIS::_STEPS_PER_AXIS], len(rows)]
    return (rows[first:last] for first, last in pairwise(cuts) if rows)


def _nested(rows: Sequence[Row], indent: str) -> Iterator[_Line]:
    for row in rows:
        yield _Line(row, indent)
        if row.subagent:
            yield from _nested(row.subagent.rows, f"{indent}  │ ")


def _draw_part(lines: list[_Line], origin: float, start: float, width: int, now: float) -> Iterator[str]:
    # A summary that is made in the background may outlast the turn.
    ends = (row.start if row.kind == "summary" and row.name != "summary (full)" else row.end or now for row, _ in lines)
    axis, labels = _Axis(start, max(ends), min(width // 4, 60)), 24 if width < 110 else 30
    room = width - labels - axis.cells - _TIME_WIDTH - 7
    yield click.style(" " * (labels + 4) + axis.ruler(origin), dim=True)
    for line in lines:
        row, detail = line.row, _detail(line.row)
        took = "" if row.kind in _MARKS and row.end == row.start else duration((row.end or now) - row.start)
        # Reasons are what an operator has come for: one that does not fit gets lines of its own.
        below = one_line(row.problem or (row.reason if row.kind == "call" else ""))
        if row.kind in _MARKS and cell_len(detail) > room:
            below, detail = detail, ""
        label = click.style(padded(cut(line.label, labels), labels), bold=row.kind == "step")
        shown = click.style(cut(detail, room), dim=row.kind not in _MARKS) if detail else ""
        yield f"  {label}  {axis.bar(row, now)} {took:>{_TIME_WIDTH}}  {shown}".rstrip()
        for text in textwrap.wrap(below, max(20, width - len(line.indent) - 6)):
            yield f"  {line.indent}    {click.style(text, fg=_colour(row) if row.problem else None)}"


def _detail(row: Row) -> str:
    cost = dollars(row.cost_usd) if row.cost_usd != 0 else ""
    tokens = (
        row.usage and row.usage.prompt_tokens and f"{row.usage.prompt_tokens:,} in, {row.usage.output_tokens:,} out"
    )
    outcome = row.outcome or ("waiting" if row.running_from is None and not row.subagent else "running")
    by_kind: dict[str, list[object]] = {
        "step": [f"abandoned ({outcome})" if row.problem else outcome, cost, tokens],
        "call": [outcome, cost, row.input],
        "summary": [outcome, cost, row.reason],
    }
    return one_line(" · ".join(str(part) for part in by_kind.get(row.kind, [row.reason]) if part))


def _colour(row: Row) -> str | None:
    return "red" if row.problem else _COLOURS.get(row.kind)
