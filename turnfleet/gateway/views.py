"""How turns and events look to the holder of a key."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import astuple, replace

from turnfleet.gateway.streams import frame
from turnfleet_broker import results
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.events import Event, ResultEvent


class _WholeUsage(results.Usage, frozen=True, omit_defaults=False):
    pass


class _WholeResult(results.Result, frozen=True, omit_defaults=False):
    pass


def whole(result: results.Result) -> results.Result:
    """With the fields that are at their defaults, which a caller in another language cannot fill in."""
    return replace(_WholeResult(*astuple(result)), usage=_WholeUsage(*astuple(result.usage)))


class Accepted(Struct, frozen=True):
    id: str
    conversation: str


class TurnState(Accepted, frozen=True):
    status: Literal["queued", "started", "done"]
    result: results.Result | None

    @classmethod
    async def of(cls, turn: Turn) -> Self:
        status = await turn.status()
        return cls(turn.id, turn.conversation, status, whole(await turn.result()) if status == "done" else None)


def whole_event(event: Event) -> Event:
    return replace(event, result=whole(event.result)) if type(event) is ResultEvent else event


def event_frame(event: Event) -> bytes:
    return frame(event.type, whole_event(event), event.id)
