"""A model's rate limits, as a user states them."""

import math
from dataclasses import dataclass

from turnfleet_broker.errors import ConfigError


@dataclass(frozen=True)
class RateLimit:
    """The most that the whole fleet may use of one model in `period` seconds. The API's own limits apply too."""

    requests: int | None = None
    input_tokens: int | None = None
    """Cache reads do not count."""
    output_tokens: int | None = None
    period: float = 60.0

    def __post_init__(self) -> None:
        for name in ("requests", "input_tokens", "output_tokens"):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < 1):
                raise ConfigError(f"RateLimit.{name} must be a whole number of at least 1, or None, not {value!r}")
        if type(self.period) not in (int, float) or not 0 < self.period < math.inf:
            raise ConfigError(f"RateLimit.period must be a number of seconds above 0, not {self.period!r}")
