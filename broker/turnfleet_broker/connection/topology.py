"""Which server is the primary of a slot: the one named, the one the sentinels name, or one of a Cluster."""

import asyncio
import bisect
import contextlib
import time
from collections import deque
from functools import partial

from redis import exceptions

from turnfleet_broker.connection.link import Link, pack
from turnfleet_broker.connection.url import Address, RedisUrl

_LEAST_REFRESH_SECONDS = 0.05


class Topology:
    def __init__(self, url: RedisUrl, patience: float) -> None:
        self.url = url
        self.patience = patience
        self.cluster = False
        self.changes = 0
        self._first_slots = [0]
        self._primaries = [url.seeds[0]]
        self._nodes = deque(url.seeds)
        self._links: dict[tuple[Address, int], Link] = {}
        self._refreshing = asyncio.Lock()
        self._refreshed_at = 0.0

    def primary(self, slot: int) -> Address:
        return self._primaries[bisect.bisect(self._first_slots, slot) - 1]

    def link(self, address: Address, replicas: int = 0) -> Link:
        if (link := self._links.get((address, replicas))) is None:
            link = self._links[address, replicas] = Link(partial(self.url.connection, address), self.patience, replicas)
        return link

    async def discover(self) -> list[dict[str, str]]:
        """Find the primaries for the first time, and return what each says of itself."""
        if self.url.service:
            await self._ask_sentinels()
        else:
            for _ in range(len(self._nodes) - 1):
                with contextlib.suppress(exceptions.ConnectionError, exceptions.TimeoutError):
                    await self._info(self._nodes[0])
                    break
                self._nodes.rotate(-1)
            self._primaries = [self._nodes[0]]
            self.cluster = (await self._info(self._nodes[0])).get("cluster_enabled") == "1"
            if self.cluster:
                await self._ask_cluster()
        return [await self._info(address) for address in set(self._primaries)]

    async def refresh(self) -> None:
        """Look again. Many callers share one look, and a failed one leaves things as they were."""
        if not (self.cluster or self.url.service):
            return
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._refreshed_at > asked_at - _LEAST_REFRESH_SECONDS:
                return
            with contextlib.suppress(exceptions.RedisError):
                await (self._ask_cluster() if self.cluster else self._ask_sentinels())
            self._refreshed_at = time.monotonic()

    async def close(self) -> None:
        while self._links:
            await self._links.popitem()[1].close()

    async def _info(self, address: Address) -> dict[str, str]:
        try:
            text: bytes = await self.link(address).call(pack("INFO"))
        except exceptions.ResponseError as error:
            if "unknown command" not in str(error):  # the in-memory server has no INFO
                raise
            return {}
        return dict(line.partition(":")[::2] for line in text.decode().splitlines())

    async def _ask_sentinels(self) -> None:
        async def ask(address: Address) -> tuple[int, Address]:
            link = self.link(address)
            state = await link.call(pack("SENTINEL", "MASTER", self.url.service))
            host, port = await link.call(pack("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.url.service))
            return int(state[state.index(b"config-epoch") + 1]), (host.decode(), int(port))

        # A sentinel that was cut off still names the old primary, but under an older epoch.
        answers = await asyncio.gather(*map(ask, self.url.seeds), return_exceptions=True)
        if not (known := [answer for answer in answers if not isinstance(answer, BaseException)]):
            raise exceptions.ConnectionError(f"no sentinel knows {self.url.service!r}: {answers[0]}")
        await self._adopt([0], [max(known)[1]], self.url.seeds)

    async def _ask_cluster(self) -> None:
        asked = self._nodes[0]
        self._nodes.rotate(-1)  # another node next time, as this one may be down or cut off
        ranges = sorted(await self.link(asked).call(pack("CLUSTER", "SLOTS")), key=lambda each: each[0])
        if not ranges:
            raise exceptions.ConnectionError("the cluster serves no slots")
        nodes = [[((node[0] or asked[0].encode()).decode(), node[1]) for node in each[2:]] for each in ranges]
        known = {*self.url.seeds, *(node for shard in nodes for node in shard)}
        self._nodes = deque([node for node in self._nodes if node in known] + list(known - set(self._nodes)))
        await self._adopt([each[0] for each in ranges], [shard[0] for shard in nodes], list(known))

    async def _adopt(self, first_slots: list[int], primaries: list[Address], others: list[Address]) -> None:
        if (first_slots, primaries) != (self._first_slots, self._primaries):
            self._first_slots, self._primaries = first_slots, primaries
            self.changes += 1
            for unused in [self._links.pop(key) for key in list(self._links) if key[0] not in primaries + others]:
                await unused.close()
