"""Sending a turn, and following it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from litestar import get, post
from litestar.openapi import ResponseSpec
from litestar.params import JSONBody, QueryParameter
from litestar.response.base import ASGIResponse
from litestar.types import Receive, Scope, Send
from msgspec import Struct
from msgspec.structs import asdict

from turnfleet.gateway import streams
from turnfleet.gateway.access import require
from turnfleet.gateway.call import CONVERSATION, After, Body, Call, Id, IdempotencyKey, LastEventId, utf8
from turnfleet.gateway.streams import EventStream
from turnfleet.gateway.views import Accepted, TurnState, event_frame
from turnfleet_broker import tracing
from turnfleet_broker.attachments import Attachment
from turnfleet_broker.client import checked
from turnfleet_broker.client.client import Priority, WhenBusy
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.content import MAX_INPUT_BYTES
from turnfleet_broker.errors import UnknownAgent
from turnfleet_broker.events import Event
from turnfleet_broker.records import Mode

_TURNS = f"{CONVERSATION}/turns"
_TURN = f"{_TURNS}/{{turn:str}}"

Wait = Annotated[float, QueryParameter(ge=0, le=3600, description="Seconds to wait for the result.")]


class File(Body, frozen=True):
    data: Annotated[bytes, msgspec.Meta(description="An image, a PDF or UTF-8 text, in base64.")]
    name: str | None = None


class NewTurn(Body, frozen=True):
    agent: str
    input: str | list[dict[str, Any]]
    context: dict[str, Any] | None = None
    labels: dict[str, str] | None = None
    priority: Priority = "interactive"
    retention: float | None = None
    model: str | None = None
    effort: str | None = None
    tools: list[str] | None = None
    mode: Mode = "default"
    when_busy: WhenBusy = "queue"
    attachments: tuple[File, ...] = ()
    hidden: tuple[str, ...] = ()
    history: tuple[dict[str, Any], ...] = ()


class Stop(Body, frozen=True):
    reason: str | None = None

    @property
    def arguments(self) -> list[str]:
        return [] if self.reason is None else [self.reason]


class Stopped(Struct, frozen=True):
    stopped: bool
    """False if it was too late."""


class Answer(Body, frozen=True):
    value: Any
    is_error: bool = False


class _Located(ASGIResponse):
    """JSON with a Location, at a fraction of what Litestar's headers cost."""

    def __init__(self, status: int, data: Struct, location: str) -> None:
        self.status_code, self.body, self._location = status, msgspec.json.encode(data), location

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(self.body)),
            (b"location", self._location.encode()),
        ]
        await send({"type": "http.response.start", "status": self.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": False})


_SENDS: dict[str, Any] = {
    "status_code": 202,
    "request_max_body_size": MAX_INPUT_BYTES,
    "responses": {
        202: ResponseSpec(Accepted, False, "The turn is stored, and will get one result."),
        200: ResponseSpec(TurnState, False, "It ended within `wait`; or its events, if `Accept` asks for them."),
    },
    "opt": {"events": Event},
}


@post(_TURNS, operation_id="send", **_SENDS)
async def send(
    request: Call, conversation: Id, data: JSONBody[NewTurn], idempotency_key: IdempotencyKey = None, wait: Wait = 0
) -> ASGIResponse:
    """Store a turn. With `Accept: text/event-stream` the answer is its events, from `Last-Event-ID` if that is set."""
    return await _send(request, conversation, data, idempotency_key, wait)


@post("/turns", operation_id="send_new", **_SENDS)
async def send_new(
    request: Call, data: JSONBody[NewTurn], idempotency_key: IdempotencyKey = None, wait: Wait = 0
) -> ASGIResponse:
    """Like `send`, in a new conversation."""
    return await _send(request, None, data, idempotency_key, wait)


async def _send(request: Call, conversation: str | None, data: NewTurn, key: str | None, wait: float) -> ASGIResponse:
    if data.agent not in (agents := request.parts.agents):
        raise UnknownAgent(f"there is no agent {data.agent!r:.80}; the known ones are: {', '.join(sorted(agents))}")
    if after := request.header(b"last-event-id") or None:
        checked.cursor(after)
    arguments = asdict(data)
    arguments["attachments"] = [Attachment(each.data, each.name) for each in data.attachments]
    tracing.relay(request.header(b"traceparent") or "")
    turn = await request.fleet.send(**arguments, conversation=conversation, idempotency_key=utf8(key))

    accepted = Accepted(turn.id, conversation or turn.conversation)
    location = f"/v1/conversations/{quote(accepted.conversation, '')}/turns/{turn.id}"
    if streams.MEDIA_TYPE.encode() in request.raw_headers.get(b"accept", b""):
        return EventStream(turn.events(after), event_frame, headers={"location": location})
    if wait and await _ends_within(wait, turn, request):
        return _Located(200, await TurnState.of(turn), location)
    return _Located(202, accepted, location)


@get(_TURN, operation_id="turn")
async def get_turn(request: Call, conversation: Id, turn: Id, wait: Wait = 0) -> TurnState:
    """A turn's status, and its result once it is done."""
    handle = request.fleet.turn(conversation, turn)
    if wait:
        await _ends_within(wait, handle, request)
    return await TurnState.of(handle)


async def _ends_within(seconds: float, turn: Turn, request: Call) -> bool:
    async with request.parts.waits.up_to(seconds, request.receive):
        await turn.result()
        return True
    return False


@get(
    f"{_TURN}/events",
    operation_id="events",
    opt={"events": Event},
    responses={204: ResponseSpec(None, False, "The turn has no event after that one.")},
)
async def events(
    request: Call, conversation: Id, turn: Id, after: After = None, last_event_id: LastEventId = None
) -> ASGIResponse:
    """A turn's events, up to its `result`."""
    handle, after = request.fleet.turn(conversation, turn), last_event_id or after
    checked.cursor(after)
    if await handle.status() == "done" and after and await _is_empty(handle.events(after), request):
        return ASGIResponse(status_code=204)  # which tells an EventSource not to come back
    return EventStream(handle.events(after), event_frame)


async def _is_empty(events: AsyncGenerator[Event], request: Call) -> bool:
    async with request.parts.waits.up_to(None, request.receive), aclosing(events):
        return await anext(events, None) is None
    return False


@post(f"{_TURN}/cancel", operation_id="cancel_turn", status_code=200)
async def cancel_turn(request: Call, conversation: Id, turn: Id, data: JSONBody[Stop]) -> Stopped:
    """Stop this turn, or withdraw it if it has not started."""
    return Stopped(await request.fleet.turn(conversation, turn).cancel(*data.arguments))


@post(f"{_TURN}/withdraw", operation_id="withdraw", status_code=200)
async def withdraw(request: Call, conversation: Id, turn: Id, data: JSONBody[Stop]) -> Stopped:
    """Take the input back, if it still waits."""
    return Stopped(await request.fleet.turn(conversation, turn).withdraw(*data.arguments))


@post(
    f"{CONVERSATION}/calls/{{call:str}}/respond",
    operation_id="respond",
    status_code=204,
    request_max_body_size=MAX_INPUT_BYTES,
)
async def respond(request: Call, conversation: Id, call: Id, data: JSONBody[Answer]) -> None:
    """Answer a `tool_requested` by its `call_id`; or, with the scope `approve`, an `input_requested` by its
    `request_id`.
    """
    if "#" in call:  # a tool's question, which may well be "shall I go ahead?"
        require(request.grant, "approve")
    await request.fleet.respond(conversation, call, data.value, is_error=data.is_error)


ROUTES = [send, send_new, get_turn, events, cancel_turn, withdraw, respond]
