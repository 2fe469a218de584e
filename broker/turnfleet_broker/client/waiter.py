"""Waiting for a turn to end, without reading what happens until then."""

import asyncio

from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.errors import TurnfleetError


class Waiter:
    """Says when it is worth looking at a turn again. Frames are searched and not decoded, so most cost nothing."""

    def __init__(self, shard: Shard, key: str, turn: str) -> None:
        self.shard, self.key, self.turn = shard, key, turn
        self.tail = b""
        """Of the log, at the last look."""
        self._ending = f'{{"type":"turn_ended","turn":"{turn}"'.encode()
        self._closed = False
        self._woken = asyncio.Event()

    def hear(self, frame: bytes) -> None:
        if self._ending in frame or not frame.endswith(b"]]"):  # one without entries may stand for anything
            self._woken.set()

    def compare(self, head: bytes) -> None:
        if head.partition(b" ")[0] != self.tail:
            self._woken.set()

    def close(self) -> None:
        self._closed = True
        self._woken.set()

    async def wait(self) -> None:
        await self._woken.wait()
        if self._closed:
            raise TurnfleetError("the client was closed")
        self._woken.clear()
