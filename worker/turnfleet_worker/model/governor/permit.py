"""Leave to send one request."""

from collections.abc import Mapping

from turnfleet_broker.results import Usage
from turnfleet_broker.runtime.rates import Amounts
from turnfleet_worker.model.governor.gate import Gate


class Permit:
    __slots__ = ("_estimate", "_gate", "_status")

    def __init__(self, gate: Gate, estimate: Amounts) -> None:
        self._gate, self._estimate = gate, estimate
        self._status: int | None = None

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        """Call it when the response's headers are there, errors included."""
        if self._status is None:
            self._status = status
            self._gate.hear(status, headers)
            self._gate.arrived(self._estimate)

    def settle(self, usage: Usage) -> None:
        """Call it once, at the end, whatever happened."""
        if self._status is None:
            self._gate.arrived(self._estimate)
        requests = int(self._status != 429)
        used = Amounts(requests, usage.input_tokens + usage.cache_creation_input_tokens, usage.output_tokens)
        self._gate.leave(self._estimate, used)
