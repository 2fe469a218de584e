"""Pub/sub, on one connection per server. A message is only a hint: any may be lost."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from turnfleet_broker.connection.commands import pack
from turnfleet_broker.connection.topology import Topology
from turnfleet_broker.connection.url import Address
from turnfleet_broker.connection.wire import Wire

log = logging.getLogger("turnfleet")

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
    def __init__(self, topology: Topology, check_seconds: float) -> None:
        self._topology = topology
        self._most_silent_checks = 2 * topology.patience / check_seconds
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
            if moved or subscriber.silent_checks >= self._most_silent_checks:
                subscriber.broken.set()
            subscriber.silent_checks += 1
            subscriber.send(pack("PING"))

    async def close(self) -> None:
        self._channels.clear()
        for task in self._tasks:
            task.cancel()
        wires = [subscriber.wire.close() for subscriber in self._subscribers.values()]
        await asyncio.gather(*self._tasks, *wires, return_exceptions=True)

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
        await subscriber.broken.wait()
        subscriber.wire.close()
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
                if kind == b"sunsubscribe":  # its slot has moved: ask again, to be told so
                    channel.subscriber.send(pack("SSUBSCRIBE", name))
                return
            for listener in channel.listeners:
                listener(payload)


class _Subscriber:
    """One connection, from its start to its first fault. A new connection is the cure for all of them."""

    def __init__(self, topology: Topology, address: Address, deliver: Callable[[bytes, bytes, bytes], None]) -> None:
        self.silent_checks = 0
        self.broken = asyncio.Event()
        self.wire = Wire(topology.url.connection(address), self._hear, self._break)
        self._deliver = deliver
        self._outgoing: list[bytes] = []

    def send(self, command: bytes) -> None:
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outgoing.append(command)

    def _flush(self) -> None:
        self.wire.write(b"".join(self._outgoing))
        self._outgoing.clear()

    def _hear(self, push: Any) -> None:
        self.silent_checks = 0
        if isinstance(push, list) and len(push) == 3:
            self._deliver(*push)
        elif isinstance(push, Exception):
            raise push

    def _break(self, error: Exception) -> None:
        log.debug("pub/sub was interrupted", extra={"error": repr(error)})
        self.broken.set()
