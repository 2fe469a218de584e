"""Waiting for a turn on behalf of a person, who may press Ctrl-C and wants to know why nothing happens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from turnfleet.cli.approving import say_how_to_answer
from turnfleet.cli.terminal import note
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.events import ApprovalRequestedEvent, Event
from turnfleet_broker.results import Result

OnApproval = Callable[[Turn, ApprovalRequestedEvent], Awaitable[None]]

_PATIENCE_SECONDS = 3
_QUEUE_PATIENCE_SECONDS = 1
_QUEUED = (
    "The message is queued. An earlier turn may be running, or waiting for a coordinator or for an approval: "
    "see `turnfleet approvals`."
)
_NO_COORDINATOR = (
    "Nothing has picked the turn up yet. It is stored, and runs once its conversation and a coordinator are free: "
    "is `turnfleet dev` or `turnfleet worker` running?"
)
_NO_TOOL_WORKER = "No tool worker has started the call yet: is `turnfleet tools` running?"
_STILL_CANCELLING = "The cancel is stored, but the turn has not ended yet. Ctrl-C again stops waiting."


async def watch(turn: Turn, show: Callable[[Event], None], on_approval: OnApproval = say_how_to_answer) -> Result:
    """Show the turn to its end. Ctrl-C cancels it; a second one raises `KeyboardInterrupt`."""
    watcher = _Watcher(turn, show)
    try:
        await watcher.follow(_NO_COORDINATOR, on_approval)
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

    async def follow(self, if_silent: str, on_approval: OnApproval | None = None) -> None:
        hint = _note_later(if_silent, _PATIENCE_SECONDS)
        try:
            async with aclosing(self._turn.events(self._shown)) as events:
                async for event in events:
                    hint.cancel()
                    self._show(event)
                    self._shown = event.id
                    self._tools_heard_of |= event.type == "tool_started"
                    if not self._tools_heard_of and _calls_tools(event):
                        hint = _note_later(_NO_TOOL_WORKER, _PATIENCE_SECONDS)
                    elif event.type == "status" and event.code == "queued":
                        hint = _note_later(_QUEUED, _QUEUE_PATIENCE_SECONDS)
                    elif event.type == "approval_requested" and on_approval:
                        await on_approval(self._turn, event)
        finally:
            hint.cancel()


def _note_later(text: str, seconds: float) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(seconds, note, text)


def _calls_tools(event: Event) -> bool:
    return event.type == "message" and any(block["type"] == "tool_use" for block in event.message.content)
