"""An agent's grouped settings."""

import math
from dataclasses import dataclass, fields
from typing import Any

from turnfleet_broker.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Limits:
    concurrent_calls: int = 10
    """How many concurrency-safe calls of one reply run together."""
    queue_timeout: float = 600
    """Seconds that a call may wait for a tool worker."""
    retention: float | None = None
    """Delete a conversation once it has been idle for this many seconds."""

    def __post_init__(self) -> None:
        check_positive(self, concurrent_calls=int, queue_timeout=float, retention=float)


def check_positive(settings: Any, **kinds: type[float]) -> None:
    """None passes where it is the default."""
    defaults = {field.name: field.default for field in fields(settings)}
    for name, kind in kinds.items():
        value = getattr(settings, name)
        if value is None and defaults[name] is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | kind) or not 0 < value < math.inf:
            raise ConfigError(f"{name} must be a positive {'integer' if kind is int else 'number'}, not {value!r}")
