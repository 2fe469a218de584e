"""The connections that a client shares with its other tenants' views and with its turns."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.client.reader import Reader, Readers
from turnfleet_broker.client.waiter import Waiter
from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.connection.url import RedisUrl
from turnfleet_broker.errors import TurnfleetError, Unavailable, UnknownAgent
from turnfleet_broker.events import Event
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.settings import Settings

_AGENTS_SECONDS = 60
_NO_AGENTS_SECONDS = 1


class Connections:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self.settings, self.timeout = settings, timeout
        self._namespace: Namespace | None = None
        self._opening = asyncio.Lock()
        self._closed = False
        self._agents: set[str] = set()
        self._agents_until = 0.0
        self._reading_agents: asyncio.Task[None] | None = None

    async def namespace(self, *, create: bool = True) -> Namespace:
        if not self._namespace:
            seconds = max(self.timeout, 1)
            try:
                # Callers queue here, so each needs a deadline of its own.
                async with asyncio.timeout(seconds), self._opening:
                    if self._closed:
                        raise TurnfleetError("the client was closed")
                    if not self._namespace:
                        self._namespace = await Namespace.open(self.settings, create=create)
                        self._readers = Readers(self.settings.heartbeat_seconds)
            except TimeoutError:
                address = RedisUrl(self.settings.redis_url)
                raise Unavailable(f"cannot reach Redis at {address}: no answer within {seconds:g} s") from None
        return self._namespace

    async def close(self) -> None:
        async with self._opening:
            namespace, self._namespace, self._closed = self._namespace, None, True
            if namespace:
                self._readers.close()
                await namespace.close()

    async def run(self, script: str, key: str, *args: Argument, durable: bool = True) -> Any:
        shard = (await self.namespace()).partition(key)
        return await shard.run(script, key, *args, durable=durable, timeout=self.timeout)

    async def follow(self, key: str, turn: str, cursor: Cursor) -> AsyncGenerator[Event]:
        reader = Reader(await self.namespace(), key, turn, cursor)
        self._readers.add(reader)
        try:
            async with aclosing(reader.events()) as events:
                async for event in events:
                    yield event
        finally:
            self._readers.discard(reader)

    async def locate_when_ended(self, key: str, turn: str) -> list[Any]:
        """What `locate` answers once the turn has ended or is gone. As a reader does, it waits for Redis."""
        waiter = Waiter((await self.namespace()).partition(key), key, turn)
        self._readers.add(waiter)
        waiter.shard.subscribe(f"watch:{key}", waiter.hear)
        try:
            while True:
                await waiter.wait()
                found: list[Any] = await waiter.shard.run("locate", key, turn, durable=True)
                if len(found) != 3:
                    return found
                waiter.tail = found[1]
        finally:
            waiter.shard.unsubscribe(f"watch:{key}", waiter.hear)
            self._readers.discard(waiter)

    async def check_agent(self, agent: str) -> None:
        """Any name will do until a worker has registered its own."""
        await self.namespace()  # first, as everywhere: after a fork, that is what drops the parent's tasks
        if time.monotonic() >= self._agents_until:
            if not self._reading_agents or self._reading_agents.done():
                self._reading_agents = asyncio.create_task(self._read_agents())
                self._reading_agents.add_done_callback(_overlook_failure)
            await asyncio.shield(self._reading_agents)  # one for all callers
        if not self._may_exist(agent):
            await self._read_agents()  # it may be new since
        if not self._may_exist(agent):
            raise UnknownAgent(f"there is no agent {agent!r}; the known ones are: {', '.join(sorted(self._agents))}")

    def _may_exist(self, agent: str) -> bool:
        return not self._agents or agent in self._agents

    async def _read_agents(self) -> None:
        self._agents = await (await self.namespace()).agents(self.timeout)
        self._agents_until = time.monotonic() + (_AGENTS_SECONDS if self._agents else _NO_AGENTS_SECONDS)


def _overlook_failure(task: asyncio.Task[None]) -> None:
    """Its callers raise it. If they have all been cancelled, it is not worth a warning."""
    if not task.cancelled():
        task.exception()
