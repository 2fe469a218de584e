"""What a running tool knows about its call, and how it reports back."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypeVar

from turnfleet_tools.resources import Resource

T = TypeVar("T")


class ToolError(Exception):
    """Raise this in a tool to fail the call. The message goes to the model as it is."""


class OutcomeUnknown(ToolError):
    """Raise this in a write that cannot tell whether it has happened, say after losing a connection."""


class Fleet(Protocol):
    """What a running call can ask of the fleet."""

    async def asset(self, name: str, *value: str) -> str | None: ...
    async def ask(self, message: str, schema: Mapping[str, Any]) -> dict[str, Any] | None: ...


class _Alone:
    """For a context that a test or a hook has."""

    def __init__(self) -> None:
        self._assets: dict[str, str] = {}

    async def asset(self, name: str, *value: str) -> str | None:
        return self._assets.setdefault(name, *value) if value else self._assets.get(name)

    async def ask(self, message: str, schema: Mapping[str, Any]) -> None:
        return None


class ToolContext:
    """Passed to hooks, and to a tool that has a parameter of this type. A test can make one."""

    __slots__ = (
        "_fleet",
        "_on_progress",
        "_resources",
        "call_id",
        "cancelled",
        "context",
        "conversation",
        "idempotency_key",
        "kept_in_view",
        "model",
        "reported",
        "state",
        "tenant",
        "tools",
        "touched",
        "turn",
    )

    context: Mapping[str, Any]
    """What the caller passed to `send`. The model can neither see nor change it."""
    state: dict[str, Any]
    """JSON data that the conversation's tools and hooks share. Changes are kept if the call succeeds."""
    model: str | None
    """What was passed to `set_model`; likewise `tools`."""
    tools: tuple[str, ...] | Literal["all"] | None
    idempotency_key: str
    """The same whenever this call is repeated. Pass it to the service that performs the side effect."""
    cancelled: bool
    """True once the call should stop. A thread cannot be interrupted, so a long `def` tool checks this."""
    reported: list[str]
    """What was passed to `progress`, if there is no `on_progress`."""

    def __init__(
        self,
        context: Mapping[str, Any] | None = None,
        *,
        state: dict[str, Any] | None = None,
        idempotency_key: str | None = None,
        tenant: str = "default",
        conversation: str = "test",
        turn: str = "test",
        call_id: str = "test",
        on_progress: Callable[[str], object] | None = None,
        resources: Mapping[Resource[Any], Any] | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        self.context = {} if context is None else context
        self.idempotency_key = secrets.token_hex(16) if idempotency_key is None else idempotency_key
        self.state = {} if state is None else state
        self.model = self.tools = None
        self.touched: list[str] = []
        self.kept_in_view: dict[str, str] = {}
        self._resources, self._fleet = resources or {}, fleet or _Alone()
        self.tenant = tenant
        self.conversation = conversation
        self.turn = turn
        self.call_id = call_id
        self.cancelled = False
        self.reported = []
        self._on_progress = on_progress

    def progress(self, text: str) -> None:
        """Tell the turn's listeners how the call is going. Call it from a coroutine or from any thread."""
        if self._on_progress is None:
            self.reported.append(text)
        else:
            self._on_progress(text)

    def set_model(self, model: str | None) -> None:
        """For the conversation's later steps: one that the agent allows, or None for the usual one."""
        self.model = model or ""

    def set_tools(self, names: Iterable[str] | None) -> None:
        """Offer only these of the agent's tools in later steps, or with None all. This costs the prompt cache."""
        if isinstance(names, str):
            raise TypeError("set_tools takes a list of names")
        self.tools = "all" if names is None else tuple(names)

    def touch(self, path: str | os.PathLike[str]) -> None:
        """Say that the call has worked on this file or folder, so that the model gets the memory files above it."""
        self.touched.append(os.fspath(path))

    def keep_in_view(self, key: str, text: str) -> None:
        """If a compaction takes this call's result away, give the model this text. The five latest keys count."""
        self.kept_in_view[key] = text

    def resource(self, wanted: Resource[T]) -> T:
        if wanted not in self._resources:
            raise LookupError(f"the resource {wanted.name} is not open; list it in @tool(resources=[...])")
        value: T = self._resources[wanted]
        return value

    async def ask(self, message: str, schema: Mapping[str, Any]) -> dict[str, Any] | None:
        """Ask the caller for data that matches a JSON schema, and wait. None if they decline."""
        return await self._fleet.ask(message, schema)

    async def asset(self, name: str) -> str | None:
        """What `own` has stored for the conversation."""
        return await self._fleet.asset(name)

    async def own(self, name: str, value: str) -> str:
        """Store the name of something that the conversation owns, unless one is stored; returns the one that stands.

        When the conversation is deleted, the errand `discard_<name>(ctx, value)` is run in this tool's pool.
        """
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
            raise ValueError(f"{name!r} cannot be part of a tool's name")
        return await self._fleet.asset(name, value) or value

    def __repr__(self) -> str:
        # A repr ends up in logs and error messages, where `context` must never be.
        return (
            f"ToolContext(tenant={self.tenant!r}, conversation={self.conversation!r}, "
            f"turn={self.turn!r}, call_id={self.call_id!r})"
        )
