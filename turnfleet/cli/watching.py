"""Waiting for a turn on behalf of a person, who may press Ctrl-C and wants to know why nothing happens."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from turnfleet.cli.terminal import note
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.events import Event
from turnfleet_broker.results import Result

_PATIENCE_SECONDS = 3
_NO_COORDINATOR = (
    "Nothing has picked the turn up yet. It is stored, and runs once its conversation and a coordinator are free: "
    "is `turnfleet dev` or `turnfleet worker` running?"
)
_NO_TOOL_WORKER = "No tool worker has started the call yet: is `turnfleet tools` running?"
_STILL_CANCELLING = "The cancel is stored, but the turn has not ended yet. Ctrl-C again stops waiting."


async def watch(turn: Turn, show: Callable[[Event], None]) -> Result:
    """Show the turn to its end. Ctrl-C cancels it; a second one raises `KeyboardInterrupt`."""
    watcher = _Watcher(turn, show)
    try:
        await watcher.follow(_NO_COORDINATOR)
    except asyncio.CancelledError:  # how `asyncio.run` delivers the first Ctrl-C
        if task := asyncio.current_task():
            task.uncancel()
        await turn.cancel()
        await watcher.follow(_STILL_CANCELLING)
    return await turn.result()


class _Watcher:
    def __init__(self, turn: Turn, show: Callable[[Event], None]) -> None:
        self._turn, self._show = turn, show
        self._shown: str | None = None
        self._tools_heard_of = False

    async def follow(self, if_silent: str) -> None:
        hint = _note_later(if_silent)
        try:
            async with aclosing(self._turn.events(self._shown)) as events:
                async for event in events:
                    hint.cancel()
                    self._show(event)
                    self._shown = event.id
                    self._tools_heard_of |= event.type == "tool_started"
                    if not self._tools_heard_of and _calls_tools(event):
                        hint = _note_later(_NO_TOOL_WORKER)
        finally:
            hint.cancel()


def _note_later(text: str) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, note, text)


def _calls_tools(event: Event) -> bool:
    return event.type == "message" and any(block["type"] == "tool_use" for block in event.message.content)
