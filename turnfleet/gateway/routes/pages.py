"""What a web page can do with a read token."""

import time

from litestar import get
from litestar.response.base import ASGIResponse

from turnfleet.gateway.call import CONVERSATION, After, Call, Id, LastEventId, MessageLimit
from turnfleet.gateway.streams import EventStream, frame
from turnfleet.gateway.visible import VisibleEvent, VisiblePage, visible_event, visible_page
from turnfleet_broker.client.history import MAX_PAGE_MESSAGES
from turnfleet_broker.events import Event


@get(f"{CONVERSATION}/visible/messages", operation_id="visible_messages")
async def messages(
    request: Call, conversation: Id, after: After = None, limit: MessageLimit = MAX_PAGE_MESSAGES
) -> VisiblePage:
    """A page of the transcript's visible text. It is empty before the first turn."""
    return visible_page(await request.fleet.messages(conversation, after=after, limit=limit))


@get(f"{CONVERSATION}/visible/events", operation_id="visible_events", opt={"events": VisibleEvent})
async def events(
    request: Call, conversation: Id, after: After = None, last_event_id: LastEventId = None
) -> ASGIResponse:
    """Visible text and status, until the token expires."""
    followed = request.fleet.follow(conversation, after=last_event_id or after)
    return EventStream(followed, _frame, seconds=request.expires_at - time.time())


def _frame(event: Event) -> bytes:
    shown = visible_event(event)
    return frame(shown.type, shown, shown.id) if shown else b""


ROUTES = [messages, events]
