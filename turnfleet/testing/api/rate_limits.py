"""Token buckets per model, and the headers that report them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from .script import Fault


@dataclass(frozen=True)
class RateLimits:
    """What each model may use per `period` seconds; `None` is no limit. Cache reads are not counted as input."""

    requests: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    period: float = 60.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value <= 0:
                raise ValueError(f"{name} must be positive")


class _Bucket:
    def __init__(self, limit: int, period: float, clock: Callable[[], float]) -> None:
        self.limit = limit
        self._rate = limit / period
        self._clock = clock
        self._level = float(limit)
        self._as_of = clock()

    @property
    def level(self) -> float:
        """Below zero when more was used than there was."""
        return min(self.limit, self._level + (self._clock() - self._as_of) * self._rate)

    def take(self, amount: int) -> None:
        self._level, self._as_of = self.level - amount, self._clock()

    def seconds_until(self, amount: int) -> float:
        # A full bucket admits anything, or a request larger than the limit could never be made.
        return max(0.0, (min(amount, self.limit) - self.level) / self._rate)


class Allowance:
    """One model's buckets."""

    def __init__(self, limits: RateLimits, clock: Callable[[], float]) -> None:
        sizes = _by_name(limits.requests or 0, limits.input_tokens or 0, limits.output_tokens or 0)
        self._buckets = {name: _Bucket(size, limits.period, clock) for name, size in sizes.items() if size}

    def admit(self, input_tokens: int) -> Fault | None:
        """Charge for a request, or give the 429 that refuses it."""
        needs = _by_name(1, input_tokens, 1)  # Output is charged afterwards; for now there must only be some left.
        waits = [(bucket.seconds_until(needs[name]), name) for name, bucket in self._buckets.items()]
        wait, name = max(waits, default=(0.0, ""))
        if wait > 0:
            limit = f"{self._buckets[name].limit:,} {name.replace('-', ' ')}"
            message = f"This request would exceed your organization's rate limit of {limit}."
            return Fault(429, message=message, headers={"retry-after": str(math.ceil(wait))})
        self.charge(requests=1, input_tokens=input_tokens)
        return None

    def charge(self, *, requests: int = 0, input_tokens: int = 0, output_tokens: int = 0) -> None:
        amounts = _by_name(requests, input_tokens, output_tokens)
        for name, bucket in self._buckets.items():
            bucket.take(amounts[name])

    def headers(self) -> dict[str, str]:
        buckets = dict(self._buckets)
        if of_tokens := [bucket for name, bucket in buckets.items() if name != "requests"]:
            buckets["tokens"] = min(of_tokens, key=lambda bucket: bucket.level)  # The most restrictive one.
        headers = {}
        for name, bucket in buckets.items():
            full_at = time.gmtime(math.ceil(time.time() + bucket.seconds_until(bucket.limit)))
            headers[f"anthropic-ratelimit-{name}-limit"] = str(bucket.limit)
            headers[f"anthropic-ratelimit-{name}-remaining"] = str(max(0, int(bucket.level)))
            headers[f"anthropic-ratelimit-{name}-reset"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", full_at)
        return headers


def _by_name(requests: int, input_tokens: int, output_tokens: int) -> dict[str, int]:
    return {"requests": requests, "input-tokens": input_tokens, "output-tokens": output_tokens}
