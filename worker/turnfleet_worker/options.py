"""An agent's grouped settings, and a tenant's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.records import encode

Effort = Literal["low", "medium", "high", "xhigh", "max"]
Json = Mapping[str, Any]

_MIN_TASK_BUDGET = 20_000
_OUR_FIELDS = {"model", "messages", "system", "tools", "stream", "max_tokens", "cache_control", "thread", "fallbacks"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    concurrent_calls: int = 10
    """How many concurrency-safe calls of one reply run together."""
    subagents: int = 20
    """How many one turn may start."""
    queue_timeout: float = 600
    """Seconds that a call may wait for a tool worker."""
    retention: float | None = None
    """Delete a conversation once it has been idle for this many seconds."""
    deadline: float | None = None
    """Seconds from a turn's start after which it is stopped."""
    idle_timeout: float | None = None
    """Seconds without a message after which the conversation is closed, until the next one."""
    conversation_cost_usd: float | None = None
    task_budget: int | None = None
    """Tokens of output and results per turn. The model is told, so that it can pace itself."""
    token_budget: int | None = None
    """Tokens of output and results per turn. The turn ends at 90%, or once its steps add little."""

    def __post_init__(self) -> None:
        check_positive(self, idle_timeout=float, subagents=int, concurrent_calls=int, task_budget=int, token_budget=int)
        check_positive(self, queue_timeout=float, retention=float, deadline=float, conversation_cost_usd=float)
        if self.task_budget and self.task_budget < _MIN_TASK_BUDGET:
            raise ConfigError(f"task_budget must be at least {_MIN_TASK_BUDGET}, which is the API's minimum")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """What goes into a request, and how it is retried. Mappings are sent as the Messages API defines them."""

    thinking: Json | None = None
    effort: Effort | None = None
    tool_choice: Json | None = None
    """A choice that forces a call holds only for a turn's first step; else the turn could never end."""
    stop_sequences: Sequence[str] = ()
    fast: bool = False
    """Not passed on to any model but the agent's own."""
    advisor: str | None = None
    """The model that the API's advisor tool asks."""
    server_tools: Sequence[Json] = ()
    metadata: Json | None = None
    context_management: Json | None = None
    betas: Sequence[str] = ()
    """Those that the other options need are added unasked."""
    extra: Json = field(default_factory=dict)
    """Further fields of the request's body."""
    cache_ttl: Literal["5m", "1h"] | None = "5m"
    """None turns prompt caching off."""

    batch_summary_model: str | None = None
    """Has listeners told in one line what each reply's calls have done. No step waits for it."""

    allowed_models: Sequence[str] = ()
    """What callers may choose, besides the agent's model and its fallback."""
    allowed_efforts: Sequence[Effort] = ("low", "medium", "high")

    max_retries: int = 10
    """In a row. The delay starts at `retry_delay` seconds, and doubles up to 64 times that."""
    retry_delay: float = 0.5
    stall_timeout: float = 120
    """Seconds without a byte, pings included, after which a stream is given up."""
    step_timeout: float = 3600

    def __post_init__(self) -> None:
        check_positive(self, retry_delay=float, stall_timeout=float, step_timeout=float)
        if not isinstance(self.max_retries, int) or self.max_retries < 0:
            raise ConfigError(f"max_retries must be 0 or more, not {self.max_retries!r}")
        for name in ("stop_sequences", "betas", "allowed_models", "allowed_efforts"):
            value = getattr(self, name)
            if isinstance(value, str) or not all(isinstance(each, str) and each for each in value):
                raise ConfigError(f"{name} must be a list of non-empty strings, not {value!r}")
            object.__setattr__(self, name, tuple(value))
        for effort in (*self.allowed_efforts, self.effort or "low"):
            if effort not in get_args(Effort):
                raise ConfigError(f"effort must be one of {', '.join(get_args(Effort))}, not {effort!r}")
        if not all(beta.isascii() and beta.isprintable() for beta in self.betas):
            raise ConfigError("betas go into a header, so they must be printable ASCII")
        if self.cache_ttl not in ("5m", "1h", None):
            raise ConfigError(f"cache_ttl must be '5m', '1h' or None, not {self.cache_ttl!r}")
        for name in ("thinking", "tool_choice", "metadata", "context_management", "extra"):
            _check_json(name, getattr(self, name) or {})
        for tool in self.server_tools:
            _check_json("each of server_tools", tool)
            if "type" not in tool or "name" not in tool:
                raise ConfigError("each of server_tools needs a type and a name")
        if ours := sorted(_OUR_FIELDS & self.extra.keys()):
            raise ConfigError(f"extra may not set {ours[0]!r}, which turnfleet manages")


@dataclass(frozen=True, kw_only=True)
class Compaction:
    auto: bool = True
    """If false, a turn ends as `limit_reached` shortly before the window is full."""
    model: str = "claude-haiku-5-5"
    """Makes the digests, and summaries when the agent's own model has nothing cached."""
    instructions: str = ""
    """What summaries should keep, besides the usual."""
    keep_turns: int | None = None
    """Forget all turns before this many, without a summary."""
    result_tokens: int | None = None
    """A larger result is cut to its head and tail. By default a sixteenth of the window."""
    reply_tokens: int | None = None
    """The same for all the results of one reply. By default a quarter of the window."""

    def __post_init__(self) -> None:
        check_positive(self, keep_turns=int, result_tokens=int, reply_tokens=int)
        if not (isinstance(self.model, str) and self.model.strip() and isinstance(self.instructions, str)):
            raise ConfigError("Compaction's model must be a model's id, and its instructions text")


@dataclass(frozen=True, kw_only=True)
class TenantLimits:
    running_turns: int | None = None
    """How many of the tenant's turns hold a slot at once, in the whole fleet. The others wait, parked."""
    spend_usd: float | None = None
    """Per period. Once it is spent, the tenant's turns end as `limit_reached`."""
    period: float = 86_400
    """Seconds. Periods count from the Unix epoch, so the default is a day in UTC."""

    def __post_init__(self) -> None:
        check_positive(self, running_turns=int, spend_usd=float, period=float)
        if self.period < 1:
            raise ConfigError(f"period must be at least 1 second, not {self.period}")


def check_positive(settings: Any, **kinds: type[float]) -> None:
    """None passes where it is the default."""
    defaults = {field.name: field.default for field in fields(settings)}
    for name, kind in kinds.items():
        value = getattr(settings, name)
        if value is None and defaults[name] is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | kind) or not 0 < value < math.inf:
            raise ConfigError(f"{name} must be a positive {'integer' if kind is int else 'number'}, not {value!r}")


def _check_json(name: str, value: object) -> None:
    try:
        if not encode(value).startswith(b"{"):
            raise TypeError(f"it is a {type(value).__name__}")
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name} must be a dict that can be written as JSON: {error}") from None
