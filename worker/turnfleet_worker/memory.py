"""Where a conversation's state comes from, so that only the end of its log need be read."""

import hashlib
from collections import OrderedDict
from pathlib import Path

import msgspec

from turnfleet_broker import records, results, transcript
from turnfleet_broker.runtime.claim import Claim
from turnfleet_worker.loop.state import State
from turnfleet_worker.loop.unsaved import Unsaved

_MAX_STATES = 512
_MAX_BYTES = 64 << 20


def _fingerprint() -> bytes:
    """A snapshot is no part of the stored format. One made by other code is ignored, and the log is read instead."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("loop/**/*.py"), *here.glob("context/*.py")])
    sources += (Path(str(module.__file__)) for module in (records, results, transcript))
    return hashlib.blake2b(b"".join(path.read_bytes() for path in sources), digest_size=16).digest()


_FINGERPRINT = _fingerprint()  # now: after an upgrade in place, the files are no longer the code that runs


class RecentStates:
    """Of the conversations that this process drove last."""

    def __init__(self) -> None:
        self._states: OrderedDict[str, tuple[State, int]] = OrderedDict()
        self._bytes = 0

    async def load(self, claim: Claim) -> State:
        """It may be behind, or from a conversation that has since been deleted. The first commit finds out."""
        recent = self._take(claim.key)
        if claim.begins_log:
            return State()
        return recent or restore(await claim.load_snapshot())

    def keep(self, key: str, state: State) -> None:
        self._take(key)
        size = sum(map(len, state.history.messages()))
        self._states[key] = state, size
        self._bytes += size
        while len(self._states) > _MAX_STATES or self._bytes > _MAX_BYTES:
            self._take(next(iter(self._states)))

    def _take(self, key: str) -> State | None:
        if key not in self._states:
            return None
        state, size = self._states.pop(key)
        self._bytes -= size
        return state


def snapshot(state: State) -> bytes:
    """Only as a step begins: then the state holds no observation, and nothing that is still raw JSON."""
    state.unsaved = Unsaved()
    try:
        return _FINGERPRINT + msgspec.msgpack.encode(state)
    except OverflowError:  # a number in a call's input; the log will do
        return b""


def restore(saved: bytes) -> State:
    try:
        if saved.startswith(_FINGERPRINT):
            return msgspec.msgpack.decode(saved[len(_FINGERPRINT) :], type=State)
    except msgspec.DecodeError:
        pass
    return State()
