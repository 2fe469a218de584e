"""How people and policy steer an agent: permissions, hooks, and what those may answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, TypeAlias, TypeVar, get_args

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.events import Message
from turnfleet_broker.records import Mode
from turnfleet_broker.results import Outcome, Result
from turnfleet_tools.context import ToolContext
from turnfleet_worker.options import check_positive

_T = TypeVar("_T")
Answer: TypeAlias = Awaitable[_T | None] | _T | None
"""A callback may be `async def` or `def`; the latter runs in a thread."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict[str, Any]
    """As the tool gets it: validated, converted, and with defaults."""
    read_only: bool


@dataclass(frozen=True)
class ToolOutput:
    outcome: Outcome
    content: str | list[dict[str, Any]]


@dataclass(frozen=True)
class Allow:
    _: KW_ONLY
    input: Mapping[str, Any] | None = None
    """Run the call with this in place of the model's."""


@dataclass(frozen=True)
class Deny:
    reason: str


@dataclass(frozen=True)
class Ask:
    """Wait for a person's approval."""

    reason: str = ""
    _: KW_ONLY
    input: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Permissions:
    mode: Mode = "default"
    """`"ask"` puts every write up for approval, and `"read_only"` denies them all."""
    can_use_tool: Callable[[ToolContext, ToolCall], Awaitable[Allow | Deny | Ask] | Allow | Deny | Ask] | None = None
    """Anything but `Allow` or `Ask` denies, as does an exception. It cannot lift the mode or a tool's `approval`."""
    approval_timeout: float | None = None
    """Seconds after which an approval that nobody has answered is denied."""

    def __post_init__(self) -> None:
        check_positive(self, approval_timeout=float)
        if self.mode not in get_args(Mode):
            raise ConfigError(f"mode must be one of {', '.join(get_args(Mode))}, not {self.mode!r}")
        if not (self.can_use_tool is None or callable(self.can_use_tool)):
            raise ConfigError("can_use_tool must be a function")


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """They run on a coordinator, and again if it dies before their answer is logged.

    The first three are guards: if one raises or times out, what it guards does not pass. The others are then skipped.
    """

    input_submitted: Callable[[ToolContext, Message], Answer[str | Deny]] | None = None
    """Before the model sees an input. Text becomes a hidden message after it."""
    before_tool: Callable[[ToolContext, ToolCall], Answer[Deny]] | None = None
    after_tool: Callable[[ToolContext, ToolCall, ToolOutput], Answer[str]] | None = None
    """Before the model sees a result. Text is what it sees instead."""
    before_compaction: Callable[[ToolContext], Answer[str]] | None = None
    """Text is added to the instructions for a summary."""
    after_compaction: Callable[[ToolContext], Answer[str]] | None = None
    """Text becomes a hidden message."""
    stop: Callable[[ToolContext, str], Answer[str]] | None = None
    """Gets the model's final answer. Text sends it back to work, up to `max_returns` times in a turn."""
    turn_ended: Callable[[ToolContext, Result], Answer[None]] | None = None
    idle: Callable[[ToolContext], Answer[None]] | None = None
    """When `Limits.idle_timeout` closes the conversation."""
    timeout: float = 30
    """Seconds for each hook, and for `can_use_tool`."""
    max_returns: int = 3

    def __post_init__(self) -> None:
        check_positive(self, timeout=float, max_returns=int)
        for each in fields(self):
            if each.default is None and not ((hook := getattr(self, each.name)) is None or callable(hook)):
                raise ConfigError(f"the hook {each.name} must be a function")
