"""`chat`: a conversation in the terminal."""

import asyncio
import secrets
import shlex
import sys
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import click

from turnfleet.cli.approving import say_how_to_answer
from turnfleet.cli.asking import ask
from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options, turn_options
from turnfleet.cli.prompt import Prompt
from turnfleet.cli.terminal import note, printable, report
from turnfleet.cli.view import TurnView, speaker
from turnfleet.cli.watching import watch
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import NotFound, TurnfleetError, UnknownAgent
from turnfleet_broker.events import Message

_RECALLED_MESSAGES = 10


@click.command()
@click.argument("agent")
@turn_options()
@caller_options()
def chat(agent: str, conversation: str | None, context: dict[str, Any] | None, **where: Any) -> None:
    """Talk to an agent, watch its tools, and answer its approvals.

    Ctrl-C cancels the running turn and keeps the chat. Ctrl-D leaves.
    """
    conversation = f"chat-{secrets.token_hex(4)}" if conversation is None else conversation
    interactive = sys.stdin.isatty()
    may_ask = interactive and sys.stdout.isatty()  # piped lines are messages, and nobody sees a piped question

    async def recall() -> tuple[str, str | None]:
        async with connect(**where) as client:
            recent, cursor = await _recent_messages(client, conversation)
            running = await _running_turn(client, conversation, recent)
        note(f"Conversation {conversation}. Ctrl-C cancels a turn, Ctrl-D leaves.")
        for message in recent:
            if message.role == "user":
                click.echo(speaker("you") + printable(message.text))
            elif message.turn != running:  # else it is about to be shown with its tools
                click.echo(speaker(message.author or agent) + printable(message.text))
        return cursor, running

    async def show(client: Client, turn: Turn) -> None:
        await watch(turn, TurnView(speaker(agent)).show, partial(ask, client) if may_ask else say_how_to_answer)

    async def rejoin(turn_id: str) -> None:
        async with connect(**where) as client:
            await show(client, client.turn(conversation, turn_id))

    async def say(text: str) -> None:
        async with connect(**where) as client:  # anew for each turn, so that the chat outlives a restart of `dev`
            await show(client, await client.send(agent, text, conversation=conversation, context=context))

    cursor, running = asyncio.run(recall())
    try:
        if running:
            _run_turn(rejoin(running), interactive)
        for line in filter(str.strip, Prompt(conversation, cursor, where).lines() if interactive else sys.stdin):
            _run_turn(say(line.rstrip("\r\n")), interactive)
    except EOFError:
        click.echo()
        note("The call still waits for approval.")
    note(f"To go on later, add: --conversation {shlex.quote(conversation)}")


def _run_turn(turn: Coroutine[Any, Any, None], interactive: bool) -> None:
    try:
        asyncio.run(turn)
    except KeyboardInterrupt:
        click.echo()
    except TurnfleetError as error:
        if isinstance(error, UnknownAgent) or not interactive:
            raise
        report(error)


async def _recent_messages(client: Client, conversation: str) -> tuple[deque[Message], str]:
    recent: deque[Message] = deque(maxlen=_RECALLED_MESSAGES)
    cursor = None
    while True:
        page = await client.messages(conversation, after=cursor)
        recent.extend(message for message in page.messages if message.text)
        cursor = page.cursor
        if not page.more:
            return recent, cursor


async def _running_turn(client: Client, conversation: str, recent: deque[Message]) -> str | None:
    """It may be waiting for an approval, and then so would every new message."""
    with suppress(NotFound):
        if recent and (last := recent[-1].turn) and await client.turn(conversation, last).status() == "started":
            return last
    return None
