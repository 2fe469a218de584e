"""`send`: one turn, for people and for scripts."""

import asyncio
import json
import sys
from typing import Any

import click
from msgspec import structs, to_builtins

from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options, turn_options
from turnfleet.cli.terminal import note, one_line
from turnfleet.cli.view import TurnView
from turnfleet.cli.watching import watch
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.events import Event
from turnfleet_broker.results import Result, Status

EXIT_STATUS: dict[Status, int] = {"completed": 0, "failed": 3, "cancelled": 4, "limit_reached": 5, "refused": 6}


@click.command()
@click.argument("agent")
@click.argument("text")
@turn_options()
@click.option("-k", "--idempotency-key", metavar="KEY", help="Sending the same key again gives the same turn.")
@click.option("--priority", type=click.Choice(["interactive", "background"]), default="interactive", show_default=True)
@click.option("--no-wait", is_flag=True, help="Print the conversation's id as soon as the turn is stored.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the ids and the result.")
@caller_options()
def send(
    agent: str,
    text: str,
    no_wait: bool,
    as_json: bool,
    tenant: str,
    redis_url: str | None,
    namespace: str | None,
    **options: Any,
) -> None:
    """Send one message, and stream the answer.

    With - as TEXT, it is read from stdin. Ctrl-C cancels the turn. The exit status is 0 only if the turn completed.
    """
    message = _read_stdin() if text == "-" else text

    async def run() -> int:
        async with connect(tenant, redis_url, namespace) as client:
            turn = await client.send(agent, message, **options)
            if no_wait:
                click.echo(_as_json(turn) if as_json else one_line(turn.conversation))
                return 0
            if as_json:
                result = await watch(turn, _show_only_approvals)
                click.echo(_as_json(turn, result))
            else:
                if options["conversation"] is None:
                    note(f"conversation {turn.conversation}")
                # A pipe cannot take text back, so it gets each reply once that is stored.
                result = await watch(turn, TurnView(live=sys.stdout.isatty(), remarks_to_stderr=True).show)
            return EXIT_STATUS[result.status]

    sys.exit(asyncio.run(run()))


def _show_only_approvals(event: Event) -> None:
    if event.type == "approval_requested":
        TurnView(remarks_to_stderr=True).show(event)


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the input is not UTF-8 text (at byte {error.start})") from None


def _as_json(turn: Turn, result: Result | None = None) -> str:
    """With every field, also those at their defaults. In ASCII, which has any control character escaped."""
    fields = {"conversation": turn.conversation, "turn": turn.id}
    outcome = structs.asdict(result) | {"usage": structs.asdict(result.usage)} if result else {}
    return json.dumps(to_builtins(fields | outcome))
