"""All that a read token shows. It is an allow-list: a new event, field or status code stays hidden until it is added.

Reasons and status messages are left out, since they may quote a tool's data or a cost.
"""

from typing import ClassVar, Literal, cast, get_args

from msgspec import Struct

from turnfleet_broker import events, results
from turnfleet_broker.client.history import Page

_PassedOn = Literal[
    "queued", "paused", "retry", "approved", "denied", "handed_over", "handed_back", "closed", "reopened"
]
_PASSED_ON = frozenset(get_args(_PassedOn))
_COST = "cost"
"""The command whose answer says what the conversation has cost."""


class VisibleMessage(Struct, frozen=True):
    turn: str
    role: Literal["user", "assistant"]
    text: str
    interrupted: bool
    by_person: bool
    """A person wrote it in the agent's place."""


class VisiblePage(Struct, frozen=True):
    messages: list[VisibleMessage]
    cursor: str
    more: bool


class _Event(Struct, frozen=True):
    id: str
    turn: str


class VisibleTurnStarted(_Event, frozen=True, tag="turn_started"):
    type: ClassVar[str] = "turn_started"
    input: VisibleMessage


class VisibleText(_Event, frozen=True, tag="text"):
    type: ClassVar[str] = "text"
    text: str


class VisibleReply(_Event, frozen=True, tag="message"):
    type: ClassVar[str] = "message"
    message: VisibleMessage


class VisibleDiscard(_Event, frozen=True, tag="discard"):
    type: ClassVar[str] = "discard"


class VisibleStatus(_Event, frozen=True, tag="status"):
    type: ClassVar[str] = "status"
    code: Literal[_PassedOn, "working", "waiting_for_approval"]


class VisibleResult(_Event, frozen=True, tag="result"):
    type: ClassVar[str] = "result"
    status: results.Status


VisibleEvent = VisibleTurnStarted | VisibleText | VisibleReply | VisibleDiscard | VisibleStatus | VisibleResult


def visible_event(event: events.Event) -> VisibleEvent | None:
    match event:
        case events.TextEvent() if event.command != _COST:
            return VisibleText(event.id, event.turn, event.text)
        case events.TurnStartedEvent():
            return VisibleTurnStarted(event.id, event.turn, _message(event.input))
        case events.MessageEvent() if event.message.command != _COST:
            return VisibleReply(event.id, event.turn, _message(event.message))
        case events.DiscardEvent():
            return VisibleDiscard(event.id, event.turn)
        case events.ToolStartedEvent() | events.ToolRequestedEvent():
            return VisibleStatus(event.id, event.turn, "working")
        case events.ApprovalRequestedEvent():
            return VisibleStatus(event.id, event.turn, "waiting_for_approval")
        case events.StatusEvent() if event.code in _PASSED_ON:
            return VisibleStatus(event.id, event.turn, cast(_PassedOn, event.code))
        case events.ResultEvent():
            return VisibleResult(event.id, event.turn, event.result.status)
    return None


def visible_page(page: Page) -> VisiblePage:
    messages = [_message(each) for each in page.messages if each.text and each.command != _COST]
    return VisiblePage(messages, page.cursor, page.more)


def _message(message: events.Message) -> VisibleMessage:
    return VisibleMessage(message.turn, message.role, message.text, message.interrupted, bool(message.author))
