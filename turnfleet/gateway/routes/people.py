"""What only the person in charge may do: answer approvals, speak in the agent's place, and let the agent go on."""

from litestar import get, post
from litestar.params import JSONBody
from msgspec import Struct

from turnfleet.gateway.call import CONVERSATION, After, Body, Call, Id, IdempotencyKey, Limit, utf8
from turnfleet.gateway.views import Accepted
from turnfleet_broker.client.approvals import Approval

_CALL = f"{CONVERSATION}/calls/{{call:str}}"


class Approvals(Struct, frozen=True):
    approvals: list[Approval]


class Approve(Body, frozen=True):
    by: str = ""


class Deny(Approve, frozen=True):
    reason: str = ""


class Say(Body, frozen=True):
    text: str
    by: str


class Handback(Body, frozen=True):
    note: str = ""
    by: str = ""


@get("/approvals", operation_id="approvals")
async def approvals(request: Call, after: After = None, limit: Limit = 1000) -> Approvals:
    """A page of the waiting approvals, oldest first. Go on from the last one's `cursor`, until a page is empty."""
    return Approvals(await request.fleet.approvals(after=after or "", limit=limit))


@post(f"{_CALL}/approve", operation_id="approve", status_code=204)
async def approve(request: Call, conversation: Id, call: Id, data: JSONBody[Approve]) -> None:
    """Let a call run with exactly the input that was shown."""
    await request.fleet.approve(conversation, call, by=data.by)


@post(f"{_CALL}/deny", operation_id="deny", status_code=204)
async def deny(request: Call, conversation: Id, call: Id, data: JSONBody[Deny]) -> None:
    """The model is told the reason, and the turn goes on."""
    await request.fleet.deny(conversation, call, data.reason, by=data.by)


@post(f"{CONVERSATION}/say", operation_id="say", status_code=202)
async def say(request: Call, conversation: Id, data: JSONBody[Say], idempotency_key: IdempotencyKey = None) -> Accepted:
    """Record what a person tells the customer after a handover."""
    turn = await request.fleet.say(conversation, data.text, by=data.by, idempotency_key=utf8(idempotency_key))
    return Accepted(turn.id, conversation)


@post(f"{CONVERSATION}/handback", operation_id="handback", status_code=204)
async def handback(request: Call, conversation: Id, data: JSONBody[Handback]) -> None:
    """The agent answers the next message. The note is for it alone."""
    await request.fleet.handback(conversation, data.note, by=data.by)


ROUTES = [approvals, approve, deny, say, handback]
