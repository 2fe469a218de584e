"""The states of the conversations that this process drove last, so that it need read only what is new."""

from collections import OrderedDict

from turnfleet_worker.loop.state import State

_MAX_STATES = 512
_MAX_BYTES = 64 << 20


class RecentStates:
    def __init__(self) -> None:
        self._states: OrderedDict[str, tuple[State, int]] = OrderedDict()
        self._bytes = 0

    def take(self, key: str) -> State:
        """It may be behind, or from a conversation that has since been deleted. The first commit finds out."""
        state, size = self._states.pop(key) if key in self._states else (State(), 0)
        self._bytes -= size
        return state

    def keep(self, key: str, state: State) -> None:
        self.take(key)
        size = sum(map(len, state.history.messages()))
        self._states[key] = state, size
        self._bytes += size
        while len(self._states) > _MAX_STATES or self._bytes > _MAX_BYTES:
            self.take(next(iter(self._states)))
