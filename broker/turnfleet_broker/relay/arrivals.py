"""Waiting for a stream that others add to without telling us. It is the one blocking read, on its own connection."""

import asyncio
from functools import partial

from redis.crc import key_slot
from redis.exceptions import RedisError

from turnfleet_broker.connection.commands import pack
from turnfleet_broker.connection.link import Link
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import Address

LONGEST_WAIT_SECONDS = 2.5
_AFTER_A_FAULT_SECONDS = 0.1


class Arrivals:
    def __init__(self, topology: Topology, stream: str) -> None:
        self._topology, self._stream, self._slot = topology, stream, key_slot(stream.encode())
        self._open: tuple[Address, Link] | None = None

    async def wait(self, after: str, seconds: float) -> None:
        """Only a hint: it also returns at any fault."""
        block_ms = max(1, int(min(seconds, LONGEST_WAIT_SECONDS) * 1000))
        link = await self._link()
        try:
            await link.call(pack("XREAD", "COUNT", 1, "BLOCK", block_ms, "STREAMS", self._stream, after))
        except RedisError:
            await asyncio.sleep(_AFTER_A_FAULT_SECONDS)

    async def close(self) -> None:
        if self._open:
            (_, link), self._open = self._open, None
            await link.close()

    async def _link(self) -> Link:
        address = self._topology.primary(self._slot)
        if not self._open or self._open[0] != address:
            await self.close()
            patience = LONGEST_WAIT_SECONDS + self._topology.patience
            self._open = address, Link(partial(self._topology.url.connection, address), patience)
        return self._open[1]
