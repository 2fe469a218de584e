"""What a response's headers say about rate limits. Whatever makes no sense is ignored."""

from collections.abc import Mapping

from turnfleet_broker.runtime.rates import KINDS, Bucket
from turnfleet_worker.model.governor.limits import RateLimit

_API_PERIOD = 60
_LONGEST_PAUSE = 300
_LARGEST_NUMBER = 1e13
_PREFIXES = {kind: f"anthropic-ratelimit-{name.replace('_', '-')}" for kind, name in KINDS.items()}


def stated_buckets(headers: Mapping[str, str], configured: RateLimit) -> list[Bucket]:
    buckets = []
    for kind, prefix in _PREFIXES.items():
        if size := int(_number(headers, f"{prefix}-limit") or 0):
            remaining = _number(headers, f"{prefix}-remaining")
            # Headers name no period. One that repeats a configured number is taken for that same limit.
            period = configured.period if size == getattr(configured, KINDS[kind]) else _API_PERIOD
            buckets.append(Bucket(kind, size, period * 1000, size if remaining is None else min(size, int(remaining))))
    return buckets


def pause_seconds(headers: Mapping[str, str]) -> float:
    """Of a 429. One without `retry-after` is about a spend limit, and waiting would not help."""
    milliseconds = _number(headers, "retry-after-ms")
    return min(milliseconds / 1000 if milliseconds else _number(headers, "retry-after") or 0, _LONGEST_PAUSE)


def _number(headers: Mapping[str, str], name: str) -> float | None:
    try:
        number = float(headers[name])
    except (KeyError, ValueError):
        return None
    return number if 0 <= number < _LARGEST_NUMBER else None
