"""`send`: one turn, or a file of them, for people and for scripts."""

import asyncio
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import click
from click.core import ParameterSource
from msgspec import structs

from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options, turn_options
from turnfleet.cli.selecting import dry_run_option, label_option
from turnfleet.cli.terminal import INTERRUPTED, json_line, note, one_line
from turnfleet.cli.view import TurnView
from turnfleet.cli.watching import watch
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.events import Event
from turnfleet_broker.results import Result, Status

EXIT_STATUS: dict[Status, int] = {"completed": 0, "failed": 3, "cancelled": 4, "limit_reached": 5, "refused": 6}

_FOR_ONE = ("text", "conversation", "idempotency_key", "priority", "no_wait")
_FOR_FILE = ("file", "out", "max_cost", "concurrency", "retry_failed", "dry_run")


@click.command()
@click.argument("agent", required=False)
@click.argument("text", required=False)
@turn_options()
@label_option("A label for the conversation; repeat it for more.")
@click.option("-k", "--idempotency-key", metavar="KEY", help="Sending the same key again gives the same turn.")
@click.option("--priority", type=click.Choice(["interactive", "background"]), default="interactive", show_default=True)
@click.option("--no-wait", is_flag=True, help="Print the conversation's id as soon as the turn is stored.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object: the result, or a batch's summary.")
@click.option(
    "--file",
    type=click.File(encoding="utf-8", errors="surrogateescape"),
    metavar="IN",
    help='A batch in place of TEXT: lines such as {"input": "Hello"}.',
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), metavar="OUT", help="The batch's results.")
@click.option("--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD", help="A cap on the whole batch.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    default=100,
    show_default=True,
    metavar="N",
    help="The batch's turns in flight.",
)
@click.option("--retry-failed", is_flag=True, help="Send the batch's lines that failed once more.")
@dry_run_option
@caller_options()
def send(**flags: Any) -> None:
    """Send one message and stream the answer, or send a batch.

    With - as TEXT, it is read from stdin. Ctrl-C cancels the turn. The exit status is 0 only if the turn completed.

    With --file and --out, each line is a background turn. After any interruption, the same command goes on with the
    batch, and sends nothing twice.
    """
    where = {name: flags.pop(name) for name in ("tenant", "redis_url", "namespace")}
    if flags["file"]:
        _require(flags, needed=["out"], refused=_FOR_ONE, unless="does not go with --file")
        sys.exit(_send_file(where, **flags))
    _require(flags, needed=["agent", "text"], refused=_FOR_FILE, unless="needs --file")
    sys.exit(_send_one(where, **flags))


def _require(flags: dict[str, Any], needed: Iterable[str], refused: Iterable[str], unless: str) -> None:
    """Takes the refused ones out of `flags`."""
    ctx = click.get_current_context()
    params = {param.name: param for param in ctx.command.params}
    for name in refused:
        del flags[name]
        if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.BadParameter(f"it {unless}", ctx, params[name])
    for name in needed:
        if flags[name] is None:
            raise click.MissingParameter(ctx=ctx, param=params[name])


def _send_one(where: dict[str, Any], agent: str, text: str, no_wait: bool, as_json: bool, **options: Any) -> int:
    message = _read_stdin() if text == "-" else text

    async def run() -> int:
        async with connect(**where) as client:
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

    return asyncio.run(run())


def _send_file(where: dict[str, Any], file: TextIO, out: Path, as_json: bool, **flags: Any) -> int:
    from turnfleet.cli.batch.entries import Defaults
    from turnfleet.cli.batch.run import Options, Summary, run_batch

    defaults = Defaults(*map(flags.pop, Defaults.__struct_fields__))
    if str(out) == "-" or (out.exists() and not out.is_file()):
        raise InvalidRequest("--out must be a file: a later run reads in it what has been done")

    async def run() -> Summary:
        async with connect(**where, create=not flags["dry_run"]) as client:
            return await run_batch(client, file, out, defaults, Options(**flags))

    try:
        summary = asyncio.run(run())
    except OSError as error:
        raise InvalidRequest(f"cannot use {out}: {error.strerror}; once it can be, run the same command") from None
    except KeyboardInterrupt:
        note("Interrupted. The turns in flight go on, and the same command collects them and sends the rest.")
        return INTERRUPTED
    click.echo(json_line(summary) if as_json else summary)
    if summary.stopped:
        return EXIT_STATUS["limit_reached"]
    return 0 if summary.dry_run or summary.statuses.keys() <= {"completed"} else EXIT_STATUS["failed"]


def _show_only_approvals(event: Event) -> None:
    if event.type == "approval_requested":
        TurnView(remarks_to_stderr=True).show(event)


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"the input is not UTF-8 text (at byte {error.start})") from None


def _as_json(turn: Turn, result: Result | None = None) -> str:
    return json_line({"conversation": turn.conversation, "turn": turn.id} | (structs.asdict(result) if result else {}))
