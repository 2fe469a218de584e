"""Parked conversations that wait for the same thing, such as a working key or room under a tenant's cap."""

import asyncio
import math
import random

from turnfleet_broker.namespace import Namespace

_MOST_AT_ONCE = 500


class Gates:
    def __init__(self, namespace: Namespace) -> None:
        self._shards = namespace.partitions

    async def closed(self) -> set[str]:
        """The gates at which conversations wait."""
        lists = await asyncio.gather(*(shard.run("open_gate") for shard in self._shards))
        return {gate.decode() for gates in lists for gate in gates}

    async def open(self, gate: str, count: float = math.inf) -> None:
        for shard in random.sample(self._shards, len(self._shards)):
            while count > 0:
                wanted = int(min(count, _MOST_AT_ONCE))
                woken = await shard.run("open_gate", gate, wanted)
                count -= woken
                if woken < wanted:
                    break
