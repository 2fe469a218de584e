"""What one coordinator may still spend on one model. No I/O."""

import math
import time

from turnfleet_broker.runtime.rates import Amounts, Bucket

_FIRST_OUTPUT_GUESS = 500
_REPLIES_AVERAGED = 20
_FIRST_PROBES = 8
_PROBE_GROWTH_PER_SECOND = 4


class Budget:
    """A request is charged an estimate when it starts, and the difference when it ends."""

    def __init__(self) -> None:
        self.total = self.charged = self.unanswered = Amounts()
        self.known = False
        """Until the API has said what its limits are, only a few requests are out at a time."""
        self.paused_until = 0.0
        self._ceiling = self._renew_at = Amounts()
        self._expires = 0.0
        self._interactive_only = False
        self._probing_since = 0.0
        self._mean_output: float = _FIRST_OUTPUT_GUESS
        self._replies = 0

    @property
    def runs_low(self) -> bool:
        return not (self.known and self._renew_at.covers(self.total))

    def estimate(self, input_tokens: int) -> Amounts:
        return Amounts(1, max(1, input_tokens), math.ceil(self._mean_output))

    def spend(self, cost: Amounts, background: bool) -> bool:
        now, total = time.monotonic(), self.total + cost
        if not (self.paused_until <= now < self._expires and self._ceiling.covers(total)):
            return False
        if (background and self._interactive_only) or not (self.known or self._may_probe(now)):
            return False
        self.total = total
        self.unanswered += cost
        return True

    def correct(self, estimate: Amounts, used: Amounts) -> None:
        self.total += used - estimate
        if used.output_tokens:
            self._replies = min(self._replies + 1, _REPLIES_AVERAGED)
            self._mean_output += (used.output_tokens - self._mean_output) / self._replies

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, time.monotonic() + seconds)

    def renew(self, charged: Amounts, grant: Amounts, seconds: float, interactive_only: bool) -> None:
        """What was spent while the report was under way comes out of the new grant."""
        self.charged, self._ceiling = charged, charged + grant
        self._renew_at = charged + Amounts(grant.requests / 2, grant.input_tokens / 2, grant.output_tokens / 2)
        self._expires, self._interactive_only = time.monotonic() + seconds, interactive_only

    def _may_probe(self, now: float) -> bool:
        """More with every second, since a server may be slow to answer, or answer only in batches."""
        if not self.unanswered.requests:
            self._probing_since = now
        seconds = min(int(now - self._probing_since), 10)
        return bool(self.unanswered.requests < _FIRST_PROBES * _PROBE_GROWTH_PER_SECOND**seconds)


def refill(buckets: list[Bucket], seconds: float) -> Amounts:
    """What the slowest bucket of each kind gains in that time."""
    gains = [math.inf] * 3
    for bucket in buckets:
        gains[bucket.kind - 1] = min(gains[bucket.kind - 1], bucket.size * seconds * 1000 / bucket.ms)
    return Amounts(*gains)
