"""Asking the person at the terminal for an approval."""

import asyncio
import os
import sys
import termios
from contextlib import aclosing

import click

from turnfleet.cli.approving import login_name
from turnfleet.cli.terminal import note
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import Conflict, NotFound
from turnfleet_broker.events import ApprovalRequestedEvent

_QUESTION = "    Approve? [y / n / n REASON] "
_LONGEST_LINE = 4096


async def ask(client: Client, turn: Turn, request: ApprovalRequestedEvent) -> None:
    """Until it is answered, here or elsewhere. Ctrl-D raises `EOFError`, and leaves the call waiting."""
    typed, settled = asyncio.create_task(_verdict()), asyncio.create_task(_settled(turn, request))
    try:
        await asyncio.wait([typed, settled], return_when=asyncio.FIRST_COMPLETED)
    finally:
        if typed.cancel():
            _forget_typing()  # half an answer must not become a message
            click.echo()
        settled.cancel()
        await asyncio.wait([typed, settled])
    if typed.cancelled():
        note(settled.result())
        return
    approved, reason = typed.result()
    try:
        if approved:
            await client.approve(turn.conversation, request.call_id, by=login_name())
        else:
            await client.deny(turn.conversation, request.call_id, reason, by=login_name())
    except (Conflict, NotFound) as error:
        note(f"Too late: {error}.")


async def _verdict() -> tuple[bool, str]:
    """There is no default."""
    while True:
        _forget_typing()  # what was typed before the question is no answer to it
        click.secho(_QUESTION, bold=True, nl=False)
        word, _, rest = (await _read_line()).strip().partition(" ")
        if word.lower() in ("y", "yes") and not rest:  # "yes but only half" approves nothing
            return True, ""
        if word.lower().rstrip(",") in ("n", "no"):
            return False, rest.strip()


async def _settled(turn: Turn, request: ApprovalRequestedEvent) -> str:
    async with aclosing(turn.events(request.id)) as events:
        async for event in events:
            if event.type == "status" and event.call_id == request.call_id:
                return "It was answered elsewhere."
            # The result of the call itself, or of the call to the sub-agent that made it.
            if event.type == "tool_result" and f"{request.call_id}/".startswith(f"{event.call_id}/"):
                break
    return "It no longer waits for an answer."


async def _read_line() -> str:
    """Unlike `input`, this can be cancelled. A terminal is readable once it holds a whole line."""
    loop, keyboard, readable = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    loop.add_reader(keyboard, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(keyboard)
    if not (line := os.read(keyboard, _LONGEST_LINE)):
        raise EOFError
    return line.decode(errors="replace")


def _forget_typing() -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
