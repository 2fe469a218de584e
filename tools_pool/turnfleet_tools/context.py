"""What a running tool knows about its call, and how it reports back."""

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal


class ToolError(Exception):
    """Raise this in a tool to fail the call. The message goes to the model as it is."""


class ToolContext:
    """Passed to hooks, and to a tool that has a parameter of this type. A test can make one."""

    __slots__ = (
        "_on_progress",
        "call_id",
        "cancelled",
        "context",
        "conversation",
        "idempotency_key",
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
    ) -> None:
        self.context = {} if context is None else context
        self.idempotency_key = secrets.token_hex(16) if idempotency_key is None else idempotency_key
        self.state = {} if state is None else state
        self.model = self.tools = None
        self.touched: list[str] = []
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

    def __repr__(self) -> str:
        # A repr ends up in logs and error messages, where `context` must never be.
        return (
            f"ToolContext(tenant={self.tenant!r}, conversation={self.conversation!r}, "
            f"turn={self.turn!r}, call_id={self.call_id!r})"
        )
