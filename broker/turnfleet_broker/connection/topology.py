"""Which server is the primary of a slot: the one named, the one the sentinels name, or one of a Cluster."""

import asyncio
import bisect
import contextlib
import time
from collections import deque
from functools import partial

from redis import exceptions

from turnfleet_broker.connection.commands import pack
from turnfleet_broker.connection.layout import Layout, ask_cluster, ask_sentinels
from turnfleet_broker.connection.link import Link
from turnfleet_broker.connection.url import Address, RedisUrl
from turnfleet_broker.errors import ConfigError, TurnfleetError

_LEAST_REFRESH_SECONDS = 0.05


class Topology:
    def __init__(self, url: RedisUrl, patience: float) -> None:
        self.url = url
        self.patience = patience
        self.cluster = False
        self.changes = 0
        """How often a slot that we use has changed servers. Resharding moves thousands of others."""
        self._layout = Layout([0], [url.seeds[0]], [])
        self._in_use: dict[int, Address] = {}
        self._nodes = deque(url.seeds)
        self._links: dict[tuple[Address, int], Link] = {}
        self._refreshing = asyncio.Lock()
        self._refreshed_at = 0.0
        self._closed = False

    @property
    def primaries(self) -> list[Address]:
        return list(dict.fromkeys(self._layout.primaries))

    def primary(self, slot: int) -> Address:
        if (address := self._in_use.get(slot)) is None:
            first_slots, primaries, _ = self._layout
            address = self._in_use[slot] = primaries[bisect.bisect(first_slots, slot) - 1]
        return address

    def link(self, address: Address, replicas: int = 0) -> Link:
        if (link := self._links.get((address, replicas))) is None:
            if self._closed:  # or a call that was under way would connect again, and never hang up
                raise TurnfleetError("the client was closed")
            link = self._links[address, replicas] = Link(partial(self.url.connection, address), self.patience, replicas)
        return link

    async def discover(self) -> list[dict[str, str]]:
        """Find the primaries for the first time, and return what each says of itself."""
        if not self.url.service:
            info = await self._first_answer()
            self.cluster = info.get("cluster_enabled") == "1"
            if "sentinel_masters" in info:
                raise ConfigError(f"{self.url} is a sentinel; use redis+sentinel://{self.url}/NAME")
            if not self.cluster:
                if len(self.url.seeds) > 1:
                    raise ConfigError(f"{self.url} is not a Cluster, so the URL must name one host")
                return [info]
        await self._look()
        return [await self.info(address) for address in self.primaries]

    async def info(self, address: Address) -> dict[str, str]:
        try:
            text: bytes = await self.link(address).call(pack("INFO"))
        except exceptions.ResponseError as error:
            if "unknown command" not in str(error):  # the in-memory server has no INFO
                raise
            return {}
        return dict(line.partition(":")[::2] for line in text.decode(errors="replace").splitlines())

    async def refresh(self) -> None:
        """Look again. Many callers share one look, and a failed one leaves things as they were."""
        if not (self.cluster or self.url.service):
            return
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._refreshed_at > asked_at - _LEAST_REFRESH_SECONDS:
                return
            self._nodes.rotate(-1)  # another node each time, as one may be down or cut off
            with contextlib.suppress(exceptions.RedisError):
                await self._look()
            self._refreshed_at = time.monotonic()

    async def close(self) -> None:
        self._closed = True
        links, self._links = self._links.values(), {}
        await asyncio.gather(*(link.close() for link in links))

    async def _first_answer(self) -> dict[str, str]:
        for _ in range(len(self._nodes) - 1):
            with contextlib.suppress(exceptions.ConnectionError, exceptions.TimeoutError):
                return await self.info(self._nodes[0])
            self._nodes.rotate(-1)
        return await self.info(self._nodes[0])

    async def _look(self) -> None:
        if self.cluster:
            node = self._nodes[0]
            self._adopt(await ask_cluster(self.link(node), node[0], self.patience))
        else:
            self._adopt(await ask_sentinels(list(map(self.link, self.url.seeds)), self.url.service, self.patience))

    def _adopt(self, layout: Layout) -> None:
        if layout == self._layout:
            return
        demoted = set(self._layout.primaries) - set(layout.primaries)
        before, self._in_use, self._layout = self._in_use, {}, layout
        self.changes += before != {slot: self.primary(slot) for slot in before}

        known = dict.fromkeys([*self.url.seeds, *layout.informants])
        self._nodes = deque(node for node in dict.fromkeys([*self._nodes, *known]) if node in known)
        for key in list(self._links):
            # A demoted primary may be hanging, with calls that its successor can answer.
            if key[0] in demoted or not (key[0] in known or key[0] in layout.primaries):
                self._links.pop(key).abandon()
