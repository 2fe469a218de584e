"""A conversation as a whole."""

import time
from typing import Annotated, Any

from litestar import delete, get, post, put
from litestar.params import JSONBody
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct

from turnfleet.gateway.call import CONVERSATION, After, Body, Call, Id, LastEventId, MessageLimit
from turnfleet.gateway.routes.turns import Stop
from turnfleet.gateway.streams import EventStream
from turnfleet.gateway.views import Accepted, event_frame
from turnfleet_broker.client.history import MAX_PAGE_MESSAGES, Page
from turnfleet_broker.errors import NotFound
from turnfleet_broker.events import Event
from turnfleet_broker.keys import checked_id


class Named(Struct, frozen=True):
    conversation: str


class Cancelled(Struct, frozen=True):
    turns: int


class Compact(Body, frozen=True):
    instructions: str = ""


class Fork(Body, frozen=True):
    turn: str | None = None
    into: str | None = None
    context: dict[str, Any] | None = None


class ModelChoice(Body, frozen=True):
    model: str | None


class Handover(Stop, frozen=True):
    by: str = ""


class Lifetime(Body, frozen=True):
    seconds: Annotated[float, Meta(gt=0, le=3600)] = 900


class ReadToken(Struct, frozen=True):
    token: str
    expires_at: float
    """Seconds since the epoch."""


@get(CONVERSATION, operation_id="exists")
async def exists(request: Call, conversation: Id) -> Named:
    """404 unless the key's tenant has such a conversation."""
    await _find(request, conversation)
    return Named(conversation)


@get(f"{CONVERSATION}/messages", operation_id="messages")
async def messages(
    request: Call, conversation: Id, after: After = None, limit: MessageLimit = MAX_PAGE_MESSAGES
) -> Page:
    """A page of the transcript, oldest first."""
    page = await request.fleet.messages(conversation, after=after, limit=limit)
    if not page.messages:
        await _find(request, conversation)
    return page


@get(f"{CONVERSATION}/events", operation_id="follow", opt={"events": Event})
async def follow(
    request: Call, conversation: Id, after: After = None, last_event_id: LastEventId = None
) -> ASGIResponse:
    """The events of all turns, without end."""
    await _find(request, conversation)
    return EventStream(request.fleet.follow(conversation, after=last_event_id or after), event_frame)


@post(f"{CONVERSATION}/cancel", operation_id="cancel", status_code=200)
async def cancel(request: Call, conversation: Id, data: JSONBody[Stop]) -> Cancelled:
    """Stop the running turn, and withdraw the queued ones."""
    return Cancelled(await request.fleet.cancel(conversation, *data.arguments))


@post(f"{CONVERSATION}/handover", operation_id="handover", status_code=204)
async def handover(request: Call, conversation: Id, data: JSONBody[Handover]) -> None:
    """Stop the running turn, and keep the agent silent until `handback`."""
    await request.fleet.handover(conversation, *data.arguments, by=data.by)


@post(f"{CONVERSATION}/compact", operation_id="compact", status_code=202)
async def compact(request: Call, conversation: Id, data: JSONBody[Compact]) -> Accepted:
    """Have the history replaced by a summary. This is a turn."""
    turn = await request.fleet.compact(conversation, instructions=data.instructions)
    return Accepted(turn.id, conversation)


@post(f"{CONVERSATION}/fork", operation_id="fork")
async def fork(request: Call, conversation: Id, data: JSONBody[Fork]) -> Named:
    """Copy the conversation as it was after that turn, or after the last that has ended."""
    return Named(await request.fleet.fork(conversation, data.turn, into=data.into, context=data.context))


@put(f"{CONVERSATION}/model", operation_id="set_model", status_code=204)
async def set_model(request: Call, conversation: Id, data: JSONBody[ModelChoice]) -> None:
    """The model of later turns: one that the agent allows, or null for its own."""
    await request.fleet.set_model(conversation, data.model)


@delete(CONVERSATION, operation_id="delete")
async def erase(request: Call, conversation: Id) -> None:
    """Erase the conversation, also in the middle of a turn."""
    if not await request.fleet.delete(conversation):
        raise _missing(conversation)


@post(f"{CONVERSATION}/read-tokens", operation_id="read_token")
async def read_token(request: Call, conversation: Id, data: JSONBody[Lifetime]) -> ReadToken:
    """A token with which a web page can follow this conversation, also before its first turn."""
    checked_id(conversation, "a conversation id")
    expires_at = round(time.time() + data.seconds, 3)
    return ReadToken(request.parts.tokens.issue(request.grant, conversation, expires_at), expires_at)


async def _find(request: Call, conversation: str) -> None:
    if not await request.fleet.exists(conversation):
        raise _missing(conversation)


def _missing(conversation: str) -> NotFound:
    return NotFound(f"there is no conversation {conversation!r}")


ROUTES = [exists, messages, follow, cancel, handover, compact, fork, set_model, erase, read_token]
