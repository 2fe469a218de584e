"""The settings that every process of a fleet reads."""

import math
import os
import re
from typing import Any, Self

import msgspec
from msgspec import Struct

from turnfleet_broker.errors import ConfigError


class Settings(Struct, frozen=True, kw_only=True):
    """Each field can also be given as the variable `TURNFLEET_<FIELD>`."""

    redis_url: str = "redis://localhost:6379"
    namespace: str = "turnfleet"
    """Prefixes every key. One app per namespace."""
    lease_seconds: float = 10
    """How long a worker may stay silent before its work is given to another."""
    drain_seconds: float | None = None
    """How long running work may go on after SIGTERM. Each role has its own default."""
    partitions: int | None = None
    """Fixed when the namespace is made: 1 by default, 16 on Cluster."""
    min_replicas: int | None = None
    """Fixed when the namespace is made: 1 if Redis has replicas then, else 0."""
    max_queued_per_conversation: int = 100
    max_queued: int = 1_000_000
    """Interactive turns that may wait in the namespace."""
    max_queued_background: int = 1_000_000

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", self.namespace):
            raise ConfigError(f"namespace must be 1 to 64 letters, digits, '_', '.' or '-', not {self.namespace!r}")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                wanted = f"at least {least}" if most == math.inf else f"between {least} and {most}"
                raise ConfigError(f"{name} must be {wanted}, not {value}")

    def __repr__(self) -> str:
        return f"Settings(namespace={self.namespace!r}, ...)"  # the URL may hold a password

    @property
    def heartbeat_seconds(self) -> float:
        return self.lease_seconds / 4

    @property
    def patience_seconds(self) -> float:
        """How long work waits for a worker that has its agent or tool, while the others lack it."""
        return self.lease_seconds * 3

    @classmethod
    def load(cls, **given: Any) -> Self:
        """The given values, else the environment's, else the defaults. None counts as not given."""
        values = {name: value for name in cls.__struct_fields__ if (value := os.getenv(f"TURNFLEET_{name.upper()}"))}
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"bad setting: {error}") from None


_RANGES = {
    "lease_seconds": (0.2, 3600),
    "drain_seconds": (0, math.inf),
    "partitions": (1, 256),
    "min_replicas": (0, 16),
    "max_queued_per_conversation": (1, math.inf),
    "max_queued": (1, math.inf),
    "max_queued_background": (1, math.inf),
}
