"""The prompt of `chat`. While it waits, it shows what happens between turns, such as a person's message."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

import click

from turnfleet.cli.connecting import connect
from turnfleet.cli.terminal import note
from turnfleet.cli.view import TurnView
from turnfleet_broker.errors import TurnfleetError
from turnfleet_broker.events import Event

_PROMPT = "you> "
_CLEAR_LINE = "\r\x1b[K"


class Prompt:
    def __init__(self, conversation: str, cursor: str, where: dict[str, Any]) -> None:
        self._conversation, self._cursor, self._where = conversation, cursor, where

    def lines(self) -> Iterator[str]:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` line editing and history)
        while True:
            try:
                click.echo()
                with self._listening():
                    line = input(_PROMPT)
            except KeyboardInterrupt:
                note("(Ctrl-D leaves)")
            except EOFError:
                click.echo()
                return
            else:
                yield line

    @contextmanager
    def _listening(self) -> Iterator[None]:
        """In a thread, since `input` needs the main one."""
        loop = asyncio.new_event_loop()
        listener = loop.create_task(self._listen())
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([listener])], daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(listener.cancel)
            thread.join()
            loop.close()

    async def _listen(self) -> None:
        with suppress(TurnfleetError):  # the next message will meet the same trouble, and report it
            async with (
                connect(**self._where) as client,
                aclosing(client.follow(self._conversation, after=self._cursor)) as events,
            ):
                async for event in events:
                    self._cursor = event.id
                    if _is_news(event):
                        _show_above_prompt(event)


def _is_news(event: Event) -> bool:
    """The rest belongs to a turn, and is shown to whoever has sent it."""
    if event.type == "status":
        return event.code == "closed" or not event.turn
    return event.type == "turn_started" and bool(event.input.author)


def _show_above_prompt(event: Event) -> None:
    readline = sys.modules.get("readline")
    click.echo(_CLEAR_LINE, nl=False)
    TurnView().show(event)
    click.echo(_PROMPT + (readline.get_line_buffer() if readline else ""), nl=False)
