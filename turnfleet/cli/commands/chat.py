"""`chat`: a conversation in the terminal."""

import asyncio
import secrets
import shlex
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from turnfleet.cli.connecting import connect
from turnfleet.cli.options import caller_options, turn_options
from turnfleet.cli.terminal import note, printable, report
from turnfleet.cli.view import TurnView, speaker
from turnfleet.cli.watching import watch
from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import TurnfleetError, UnknownAgent
from turnfleet_broker.events import Message

_RECALLED_MESSAGES = 10


@click.command()
@click.argument("agent")
@turn_options()
@caller_options()
def chat(agent: str, conversation: str | None, context: dict[str, Any] | None, **where: Any) -> None:
    """Talk to an agent, and watch its tools.

    Ctrl-C cancels the running turn and keeps the chat. Ctrl-D leaves.
    """
    conversation = f"chat-{secrets.token_hex(4)}" if conversation is None else conversation
    interactive = sys.stdin.isatty()

    async def begin() -> None:
        async with connect(**where) as client:
            recent = await _recent_messages(client, conversation)
        note(f"Conversation {conversation}. Ctrl-C cancels a turn, Ctrl-D leaves.")
        for message in recent:
            click.echo(speaker("you" if message.role == "user" else agent) + printable(message.text))

    async def say(text: str) -> None:
        async with connect(**where) as client:  # anew for each turn, so that the chat outlives a restart of `dev`
            turn = await client.send(agent, text, conversation=conversation, context=context)
            await watch(turn, TurnView(speaker(agent)).show)

    asyncio.run(begin())
    for line in filter(str.strip, _typed_lines() if interactive else sys.stdin):
        try:
            asyncio.run(say(line.rstrip("\r\n")))
        except KeyboardInterrupt:
            click.echo()
        except TurnfleetError as error:
            if isinstance(error, UnknownAgent) or not interactive:
                raise
            report(error)
    note(f"To go on later, add: --conversation {shlex.quote(conversation)}")


async def _recent_messages(client: Client, conversation: str) -> deque[Message]:
    recent: deque[Message] = deque(maxlen=_RECALLED_MESSAGES)
    cursor = None
    while True:
        page = await client.messages(conversation, after=cursor)
        recent.extend(message for message in page.messages if message.text)
        if not page.more:
            return recent
        cursor = page.cursor


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)
    while True:
        try:
            click.echo()
            yield input("you> ")
        except KeyboardInterrupt:
            note("(Ctrl-D leaves)")
        except EOFError:
            click.echo()
            return
