"""The operator's calls, for the key's tenant. Those that cannot be confined to it need the scope `fleet`."""

from typing import Annotated, Any

from litestar import get, post
from litestar.params import FromQuery, JSONBody, QueryParameter
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from turnfleet.gateway.access import require
from turnfleet.gateway.call import CONVERSATION, After, Body, Call, Id
from turnfleet.gateway.routes.files import BYTES
from turnfleet.gateway.streams import LINES, EventStream, Lines, frame
from turnfleet.gateway.views import whole_event
from turnfleet_broker.client.admin import (
    Checkup,
    Conversation,
    ConversationPage,
    DeadLetterPage,
    FleetStatus,
    Report,
    Selection,
    Sighting,
)
from turnfleet_broker.client.admin.selection import State
from turnfleet_broker.content import MAX_INPUT_BYTES

_FLEET = {"scope": "fleet"}

Subagent = Annotated[str, QueryParameter(description="One of a page's `subagents`.")]


class Conditions(Body, frozen=True):
    """The tenant's conversations that meet every condition."""

    conversations: list[str] | None = None
    agent: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    state: State | None = None
    reason: str | None = None

    def selection(self, tenant: str | None) -> Selection:
        own = {name: getattr(self, name) for name in Conditions.__struct_fields__}
        return Selection(**own, tenant=tenant)


class Search(Conditions, frozen=True):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Export(Conditions, frozen=True):
    with_context: bool = False


class Change(Conditions, frozen=True):
    """Without a condition, `everything` must be set."""

    everything: bool = False
    dry_run: bool = False

    def deliberate(self, tenant: str) -> Selection:
        """The tenant is no condition, since the caller did not choose it."""
        replace(self.selection(None), everything=self.everything).check_deliberate()
        return self.selection(tenant)


class Cancellation(Change, frozen=True):
    because: str = ""


class Redelivery(Change, frozen=True):
    ids: list[str] | None = None


class LogEntry(Struct, frozen=True):
    id: str
    record: Any


class Log(Struct, frozen=True):
    entries: list[LogEntry]
    cursor: str | None
    subagents: list[str]


@post("/list", operation_id="admin_conversations", status_code=200)
async def conversations(request: Call, data: JSONBody[Search]) -> ConversationPage:
    """A page of conversations, newest first."""
    client = request.fleet
    return await client.admin.conversations(data.selection(client.tenant), after=data.after, limit=data.limit)


@get(CONVERSATION, operation_id="admin_conversation")
async def describe(request: Call, conversation: Id) -> Conversation:
    """A conversation's state and labels."""
    return await request.fleet.admin.conversation(conversation, tenant=request.fleet.tenant)


@get(f"{CONVERSATION}/log", operation_id="admin_log")
async def log(request: Call, conversation: Id, subagent: Subagent = "", after: After = None) -> Log:
    """A page of the stored records, oldest first."""
    page = await request.fleet.admin.log(conversation, tenant=request.fleet.tenant, subagent=subagent, after=after)
    return Log([LogEntry(each.id, each.record) for each in page.entries], page.cursor, page.subagents)


@post("/tail", operation_id="admin_tail", status_code=200, opt={"events": Sighting})
async def tail(request: Call, data: JSONBody[Conditions]) -> ASGIResponse:
    """Events from now on. This stream cannot be resumed."""
    return EventStream(request.fleet.admin.tail(data.selection(request.fleet.tenant)), _sighting_frame)


def _sighting_frame(sighting: Sighting) -> bytes:
    return frame(sighting.event.type, replace(sighting, event=whole_event(sighting.event)))


@post("/pause", operation_id="admin_pause", status_code=200)
async def pause(request: Call, data: JSONBody[Change]) -> Report:
    """Start no further step or write."""
    selection = data.deliberate(request.fleet.tenant)
    return await request.fleet.admin.pause(selection, dry_run=data.dry_run, as_tenant=_is_tenant(request))


@post("/resume", operation_id="admin_resume", status_code=200)
async def resume(request: Call, data: JSONBody[Change]) -> Report:
    """Lift a pause. To lift an operator's needs the scope `fleet` too."""
    selection = data.deliberate(request.fleet.tenant)
    return await request.fleet.admin.resume(selection, dry_run=data.dry_run, as_tenant=_is_tenant(request))


def _is_tenant(request: Call) -> bool:
    return "fleet" not in request.grant.scopes


@post("/cancel", operation_id="admin_cancel", status_code=200)
async def cancel(request: Call, data: JSONBody[Cancellation]) -> Report:
    """Stop the running turns, and withdraw the queued ones. Their results give `because` as the reason."""
    return await request.fleet.admin.cancel(data.deliberate(request.fleet.tenant), data.because, dry_run=data.dry_run)


@post("/retry", operation_id="admin_retry", status_code=200)
async def retry(request: Call, data: JSONBody[Change]) -> Report:
    """Give each whose last turn failed a new one."""
    return await request.fleet.admin.retry(data.deliberate(request.fleet.tenant), dry_run=data.dry_run)


@post("/delete", operation_id="admin_delete", status_code=200)
async def erase(request: Call, data: JSONBody[Change]) -> Report:
    """Erase the conversations with all that is theirs."""
    return await request.fleet.admin.delete(data.deliberate(request.fleet.tenant), dry_run=data.dry_run)


@post("/dead-letters/list", operation_id="admin_dead_letters", status_code=200)
async def dead_letters(request: Call, data: JSONBody[Search]) -> DeadLetterPage:
    """A page of the work that was given up, newest first."""
    client = request.fleet
    return await client.admin.dead_letters(data.selection(client.tenant), after=data.after, limit=data.limit)


@post("/dead-letters/retry", operation_id="admin_retry_dead", status_code=200)
async def retry_dead(request: Call, data: JSONBody[Redelivery]) -> Report:
    """Put letters back where they came from."""
    client = request.fleet
    selection = data.deliberate(client.tenant) if data.ids is None else data.selection(client.tenant)
    return await client.admin.retry_dead(selection, ids=data.ids, dry_run=data.dry_run)


@post("/export", operation_id="admin_export", status_code=200, opt={"gives": LINES})
async def export(request: Call, data: JSONBody[Export]) -> ASGIResponse:
    """JSON Lines, a conversation each. `with_context` needs the scope `fleet` too."""
    if data.with_context:  # it holds secrets that no other route gives back
        require(request.grant, "fleet")
    client = request.fleet
    return await Lines.of(client.admin.export(data.selection(client.tenant), with_context=data.with_context))


@post(
    "/import",
    operation_id="admin_import",
    status_code=200,
    request_max_body_size=MAX_INPUT_BYTES,
    opt=_FLEET | {"takes": BYTES},
)
async def import_(request: Call, dry_run: FromQuery[bool] = False) -> Report:
    """Store an export of the key's tenant. A file can claim approvals, and name any workspace."""
    return await request.fleet.admin.import_([await request.content()], tenant=request.fleet.tenant, dry_run=dry_run)


@get("/status", operation_id="admin_status", opt=_FLEET)
async def status(request: Call) -> FleetStatus:
    """Workers, backlog and limits, of all tenants."""
    return await request.fleet.admin.status()


@get("/checkup", operation_id="admin_checkup", opt=_FLEET)
async def checkup(request: Call) -> Checkup:
    """Facts about Redis and the fleet."""
    return await request.fleet.admin.checkup()


ROUTES = [
    *(conversations, describe, log, tail, dead_letters, export, status, checkup),
    *(pause, resume, cancel, retry, erase, retry_dead, import_),
]
