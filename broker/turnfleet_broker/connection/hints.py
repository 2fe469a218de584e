"""Pub/sub, on one connection per server. A message is only a hint: any may be lost."""

import asyncio
from collections.abc import Callable

from redis import exceptions

from turnfleet_broker.connection.link import pack
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import Address

Listener = Callable[[bytes], None]
"""Gets each message, and an empty one whenever the subscription takes effect: then it is time to read."""

_RECONNECT_SECONDS = 0.1


class _Channel:
    __slots__ = ("confirmed", "listeners", "slot", "subscriber")

    def __init__(self, slot: int, subscriber: "_Subscriber") -> None:
        self.slot, self.subscriber = slot, subscriber
        self.listeners: list[Listener] = []
        self.confirmed = False


class Hints:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._changes = topology.changes
        self._prefix = "S" if topology.cluster else ""
        self._channels: dict[bytes, _Channel] = {}
        self._subscribers: dict[Address, _Subscriber] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def subscribe(self, slot: int, name: bytes, listener: Listener) -> None:
        if (channel := self._channels.get(name)) is None:
            channel = self._channels[name] = _Channel(slot, self._place(slot, name))
        channel.listeners.append(listener)
        if channel.confirmed:
            listener(b"")

    def unsubscribe(self, name: bytes, listener: Listener) -> None:
        if channel := self._channels.get(name):
            channel.listeners.remove(listener)
            if not channel.listeners:
                del self._channels[name]
                channel.subscriber.send(pack(f"{self._prefix}UNSUBSCRIBE", name))

    def check(self) -> None:
        """Once per heartbeat: give up connections that have gone silent, or whose server has lost its place."""
        moved, self._changes = self._changes != self._topology.changes, self._topology.changes
        for subscriber in self._subscribers.values():
            if moved or subscriber.silent_checks >= 2:
                subscriber.broken = True
            subscriber.silent_checks += 1
            subscriber.send(pack("PING"))

    async def close(self) -> None:
        self._channels.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _place(self, slot: int, name: bytes) -> "_Subscriber":
        address = self._topology.primary(slot)
        if (subscriber := self._subscribers.get(address)) is None:
            subscriber = self._subscribers[address] = _Subscriber(self._topology, address, self._deliver)
            task = asyncio.create_task(self._keep(address, subscriber))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        subscriber.send(pack(f"{self._prefix}SUBSCRIBE", name))
        return subscriber

    async def _keep(self, address: Address, subscriber: "_Subscriber") -> None:
        await subscriber.run()
        await asyncio.sleep(_RECONNECT_SECONDS)
        await self._topology.refresh()
        del self._subscribers[address]
        for name, channel in self._channels.items():
            if channel.subscriber is subscriber:
                channel.confirmed = False
                channel.subscriber = self._place(channel.slot, name)

    def _deliver(self, kind: bytes, name: bytes, payload: bytes) -> None:
        if channel := self._channels.get(name):
            if kind in (b"subscribe", b"ssubscribe"):
                channel.confirmed, payload = True, b""
            elif kind not in (b"message", b"smessage"):
                return
            for listener in channel.listeners:
                listener(payload)


class _Subscriber:
    """One connection, from its start to its first fault."""

    def __init__(self, topology: Topology, address: Address, deliver: Callable[[bytes, bytes, bytes], None]) -> None:
        self.silent_checks = 0
        self.broken = False
        self._connection = topology.url.connection(address)
        self._patience = topology.patience
        self._deliver = deliver
        self._outgoing: list[bytes] = []
        self._wanted = asyncio.Event()

    def send(self, command: bytes) -> None:
        self._outgoing.append(command)
        self._wanted.set()

    async def run(self) -> None:
        try:
            async with asyncio.timeout(self._patience + 5):
                await self._connection.connect()  # type: ignore[no-untyped-call]
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read())
                tasks.create_task(self._write())
        except* (exceptions.RedisError, OSError):
            pass
        finally:
            await self._connection.disconnect(nowait=True)

    async def _write(self) -> None:
        while not self.broken and self._connection.is_connected:
            self._wanted.clear()
            if commands := b"".join(self._outgoing):
                self._outgoing.clear()
                await self._connection.send_packed_command(commands, check_health=False)
            await self._wanted.wait()
        raise exceptions.ConnectionError("given up")

    async def _read(self) -> None:
        while True:
            push = await self._connection.read_response()
            self.silent_checks = 0
            if isinstance(push, list) and len(push) == 3:
                self._deliver(*push)
