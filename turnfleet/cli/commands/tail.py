"""`tail`: what happens in the fleet, as it happens."""

import asyncio
import time
from contextlib import aclosing
from typing import Any

import click

from turnfleet.cli.columns import cut, padded, screen_width
from turnfleet.cli.connecting import administer
from turnfleet.cli.figures import counted, dollars
from turnfleet.cli.selecting import fleet_options, selection_options
from turnfleet.cli.terminal import json_line, note, one_line, spelled_out
from turnfleet.cli.view import ROUTINE, call_line, outcome_line
from turnfleet_broker.client.admin import Selection, Sighting
from turnfleet_broker.events import Event

_NAME_WIDTH = 24
_LONGEST = 1000


@click.command()
@selection_options()
@fleet_options()
def tail(selection: Selection, as_json: bool, **where: Any) -> None:
    """Print conversations' events from now on, a line each, until Ctrl-C."""

    async def run() -> None:
        async with administer(**where) as admin, aclosing(admin.tail(selection)) as sightings:
            note("Waiting for events. Ctrl-C ends it.")
            async for sighting in sightings:
                if line := json_line(sighting) if as_json else _as_text(sighting):
                    click.echo(line)

    asyncio.run(run())


def _as_text(sighting: Sighting) -> str:
    if not (told := _told(sighting.event)):
        return ""
    text, colour = told
    name = padded(spelled_out(f"{sighting.tenant}/{sighting.conversation}"), _NAME_WIDTH)
    start = f"{time.strftime('%H:%M:%S')}  {name}  "
    room = max(40, screen_width() - len(start))
    return click.style(start, dim=True) + click.style(cut(one_line(text[:_LONGEST]), room), fg=colour)


def _told(event: Event) -> tuple[str, str | None] | None:
    """Replies come whole: the deltas of many conversations would be a jumble."""
    match event.type:
        case "turn_started":
            return f"▶ {event.input.author or f'to {event.agent}'}: {event.input.text}", None
        case "message" if event.message.text:
            return f"◀ {event.message.text}", None
        case "tool_started" | "tool_requested":
            return call_line(event.name, event.input), "cyan"
        case "tool_progress":
            return f"· {event.name}: {event.text}", None
        case "tool_result":
            return outcome_line(event), "red" if event.is_error else "green"
        case "approval_requested":
            return f"? {event.name} waits for approval: {event.reason}", "yellow"
        case "input_requested":
            return f"? {event.name} asks: {event.message}", "yellow"
        case "status" if event.code not in ROUTINE:
            return f"· {event.message}", "yellow"
        case "compacted":
            return f"· compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens ({event.stage})", None
        case "result":
            result = event.result
            figures = f"{counted(result.steps, 'step')}, {dollars(result.cost_usd)}"
            return f"■ {result.status} ({figures}): {result.reason}", "green" if result.status == "completed" else "red"
    return None
