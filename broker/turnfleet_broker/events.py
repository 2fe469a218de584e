"""What listeners see of a conversation."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from turnfleet_broker.records import Setup
from turnfleet_broker.results import Outcome, Result


class Message(Struct, frozen=True):
    """One message of the transcript, with content blocks as the Messages API has them."""

    turn: str
    role: Literal["user", "assistant"]
    content: list[dict[str, Any]]
    interrupted: bool = False
    author: str = ""
    """The person who wrote it in the agent's place, after a handover."""
    command: str = ""
    """The slash command whose answer it is."""

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class _Event(Struct, frozen=True):
    id: str
    """Opaque. Pass it as `after=` to go on from this event."""
    turn: str


class TurnStartedEvent(_Event, frozen=True, tag="turn_started"):
    type: ClassVar[Literal["turn_started"]] = "turn_started"
    agent: str
    input: Message
    setup: Setup | None = None
    """The model, tools, commands, skills, sub-agents and mode. None if no coordinator got that far."""


class TextEvent(_Event, frozen=True, tag="text"):
    type: ClassVar[Literal["text"]] = "text"
    text: str
    command: str = ""
    """The slash command whose answer it is."""


class ThinkingEvent(_Event, frozen=True, tag="thinking"):
    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str


class MessageEvent(_Event, frozen=True, tag="message"):
    """A reply is in the log. Its text has all been sent, and will not be taken back."""

    type: ClassVar[Literal["message"]] = "message"
    message: Message


class DiscardEvent(_Event, frozen=True, tag="discard"):
    """Take back the text and thinking that streamed since the last `message`."""

    type: ClassVar[Literal["discard"]] = "discard"


class ToolStartedEvent(_Event, frozen=True, tag="tool_started"):
    type: ClassVar[Literal["tool_started"]] = "tool_started"
    call_id: str
    name: str
    tool_use_id: str
    input: dict[str, Any]


class ToolRequestedEvent(_Event, frozen=True, tag="tool_requested"):
    """A call to a caller tool. Answer it with `client.respond`."""

    type: ClassVar[Literal["tool_requested"]] = "tool_requested"
    call_id: str
    name: str
    tool_use_id: str
    input: dict[str, Any]
    idempotency_key: str
    """The same when the model repeats a call whose outcome is unknown."""


class InputRequestedEvent(_Event, frozen=True, tag="input_requested"):
    """A running tool asks for data that matches `schema`. Answer it with `client.respond`."""

    type: ClassVar[Literal["input_requested"]] = "input_requested"
    call_id: str
    request_id: str
    name: str
    message: str
    schema: dict[str, Any]


class ToolProgressEvent(_Event, frozen=True, tag="tool_progress"):
    type: ClassVar[Literal["tool_progress"]] = "tool_progress"
    call_id: str
    name: str
    text: str


class ToolResultEvent(_Event, frozen=True, tag="tool_result"):
    type: ClassVar[Literal["tool_result"]] = "tool_result"
    call_id: str
    name: str
    tool_use_id: str
    outcome: Outcome
    content: str | list[dict[str, Any]]
    late: bool = False
    """This follows an earlier result whose outcome was unknown."""

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"


class ApprovalRequestedEvent(_Event, frozen=True, tag="approval_requested"):
    type: ClassVar[Literal["approval_requested"]] = "approval_requested"
    call_id: str
    name: str
    tool_use_id: str
    input: dict[str, Any]
    reason: str


class StatusEvent(_Event, frozen=True, tag="status"):
    type: ClassVar[Literal["status"]] = "status"
    code: str
    message: str
    window_left: float | None = None
    """For the codes `context` and `context_low`: the share of the window that is free."""
    call_id: str = ""
    """For the codes `approved` and `denied`."""


class CompactedEvent(_Event, frozen=True, tag="compacted"):
    """The model now sees less of the conversation. `messages` still gives all of it."""

    type: ClassVar[Literal["compacted"]] = "compacted"
    stage: str
    trigger: str
    tokens_before: int
    tokens_after: int


class ResultEvent(_Event, frozen=True, tag="result"):
    type: ClassVar[Literal["result"]] = "result"
    result: Result


Event = (
    TurnStartedEvent
    | TextEvent
    | ThinkingEvent
    | MessageEvent
    | DiscardEvent
    | ToolStartedEvent
    | ToolProgressEvent
    | ToolResultEvent
    | ApprovalRequestedEvent
    | ToolRequestedEvent
    | InputRequestedEvent
    | StatusEvent
    | CompactedEvent
    | ResultEvent
)
