"""The events of many conversations, from now on. One is followed from when its state changes until it is at rest."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Coroutine
from typing import Any

from msgspec.structs import replace

from turnfleet_broker.client.admin.finding import Row, batches, describe, matcher
from turnfleet_broker.client.admin.reports import Sighting
from turnfleet_broker.client.admin.selection import Selection
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.errors import NotFound, Unavailable
from turnfleet_broker.keys import split_key
from turnfleet_broker.waiting import wait_at_most

MOST_FOLLOWED = 5000
"""Beyond that, the one that has been followed longest gives way."""
_CHANNEL = "states"
_WORKING = ("running", "waiting")


class _Followed:
    task: asyncio.Task[None]

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.delivering = False
        self.rested_at: str | None = None
        """Its tail, if it was at rest when we last looked."""


class Tail:
    def __init__(self, connections: Connections, store: Store, selection: Selection) -> None:
        self._connections, self._store, self._selection = connections, store, selection
        self._matches, self._named = matcher(selection), selection.named()
        self._followed: dict[str, _Followed] = {}
        self._changed: dict[str, str] = {}
        """By conversation, the entry before its first change that we have yet to look into."""
        self._may_have_missed = False
        self._woken = asyncio.Event()
        self._out: asyncio.Queue[Sighting | Exception] = asyncio.Queue(256)

    async def sightings(self) -> AsyncGenerator[Sighting]:
        for shard in self._store.namespace.partitions:
            shard.subscribe(_CHANNEL, self._hear)
        watching = self._start(self._watch())
        try:
            while isinstance(sighting := await self._out.get(), Sighting):
                yield sighting
            raise sighting
        finally:
            for shard in self._store.namespace.partitions:
                shard.unsubscribe(_CHANNEL, self._hear)
            for task in (tasks := [watching, *(each.task for each in self._followed.values())]):
                task.cancel()
            await asyncio.wait(tasks)

    def _hear(self, hint: bytes) -> None:
        key, _, before = hint.decode().partition(" ")
        if not hint:
            self._may_have_missed = True
        elif (self._named is None or key in self._named) and len(self._changed) < MOST_FOLLOWED:
            self._changed.setdefault(key, before)
        self._woken.set()

    async def _watch(self) -> None:
        heartbeat = self._store.namespace.settings.heartbeat_seconds
        due = time.monotonic() + heartbeat
        while True:
            await wait_at_most(self._woken, due - time.monotonic())
            self._woken.clear()
            try:
                await self._follow_changed()
                if self._may_have_missed:
                    self._may_have_missed = False
                    await self._follow_working()
                if time.monotonic() >= due:
                    due = time.monotonic() + heartbeat
                    await self._drop_resting()
            except Unavailable:  # as any reader does, it waits for as long as it takes
                self._may_have_missed = True

    async def _follow_changed(self) -> None:
        changed, self._changed = self._changed, {}
        for row in await describe(self._store, changed.keys() - self._followed.keys()):
            if self._matches(row):
                self._follow(row, changed[row.key])

    async def _follow_working(self) -> None:
        for state in (each for each in _WORKING if self._selection.state in (None, each)):
            async for batch in batches(self._store, replace(self._selection, state=state)):
                for row in batch:
                    if len(self._followed) >= MOST_FOLLOWED:
                        return
                    if row.key not in self._followed:  # if it has changed meanwhile, from before that
                        self._follow(row, self._changed.get(row.key, row.tail))

    async def _drop_resting(self) -> None:
        """Nothing happens to those without a change of state, of which we will hear.

        Only at the second look: by then we have heard of its last change, which would have us show its end again.
        """
        keys = list(self._followed)
        rows = {row.key: row for row in await describe(self._store, keys)}
        for key in keys:
            followed, row = self._followed[key], rows.get(key)
            rests = not row or (row.state not in _WORKING and row.tail == followed.cursor.tail)
            if not rests or followed.delivering or followed.cursor.held:
                followed.rested_at = None
            elif followed.rested_at != followed.cursor.tail:
                followed.rested_at = followed.cursor.tail
            else:
                self._followed.pop(key).task.cancel()

    def _follow(self, row: Row, after: str) -> None:
        if len(self._followed) >= MOST_FOLLOWED:
            self._followed.pop(next(iter(self._followed))).task.cancel()
        followed = self._followed[row.key] = _Followed(Cursor.after(after, row.turn or row.last_turn))
        followed.task = self._start(self._relay(row.key, followed))

    async def _relay(self, key: str, followed: _Followed) -> None:
        tenant, conversation = split_key(key)
        while True:
            try:
                async with contextlib.aclosing(self._connections.follow(key, "", followed.cursor)) as events:
                    async for event in events:
                        followed.delivering = True
                        await self._out.put(Sighting(tenant, conversation, event))
                        followed.delivering = False
            except NotFound:  # it was deleted, and a namesake may follow
                followed.cursor = Cursor()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def reporting() -> None:
            try:
                await work
            except Exception as error:
                await self._out.put(error)

        task = asyncio.create_task(reporting())
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it has begun
        return task
