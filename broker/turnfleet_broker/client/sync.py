"""The client for code that blocks. Each method runs its namesake of `Client`, `Turn` or `Admin` in the background."""

import copy
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from turnfleet_broker.client import background
from turnfleet_broker.client.admin import Admin, Report, Selection, Sighting
from turnfleet_broker.client.admin.admin import ALL
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.sync_connections import SyncConnections
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.events import Event
from turnfleet_broker.results import Result

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return background.run(lambda: method(self._async, *args, **kwargs))

    return call


def _sending(method: Callable[Concatenate[Any, P], Awaitable[Turn]]) -> Callable[Concatenate[Any, P], "SyncTurn"]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> SyncTurn:
        return SyncTurn(background.run(lambda: method(self._async, *args, **kwargs)), self._connections)

    return call


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return background.iterate(method(self._async, *args, **kwargs))

    return call


class SyncTurn:
    def __init__(self, turn: Turn, connections: SyncConnections) -> None:
        self._async, self._connections, self._key = turn, connections, turn._key
        self.id, self.conversation = turn.id, turn.conversation

    def __repr__(self) -> str:
        return f"Sync{self._async!r}"

    def events(self, after: str | None = None, *, timeout: float | None = None) -> Generator[Event, None, None]:
        """As `Turn.events`. Raises `TimeoutError` after `timeout` seconds without an event; the turn goes on."""
        return self._connections.read(self._key, self._async.events(after), timeout)

    def result(self, *, timeout: float | None = None) -> Result:
        """Wait for the turn to end. Raises `TimeoutError` after `timeout` seconds; the turn goes on."""
        return background.run(lambda: self._connections.unless_away(self._key, self._async.result()), timeout)

    status = _blocking(Turn.status)
    cancel = _blocking(Turn.cancel)
    withdraw = _blocking(Turn.withdraw)


class SyncAdmin:
    def __init__(self, connections: SyncConnections) -> None:
        self._async, self._connections = Admin(connections), connections

    def tail(self, selection: Selection = ALL, *, timeout: float | None = None) -> Generator[Sighting, None, None]:
        """As `Admin.tail`, from the first `next`. Raises `TimeoutError` after `timeout` seconds without an event."""
        return self._connections.read(None, self._async.tail(selection), timeout)

    def import_(self, source: Iterable[bytes], *, tenant: str | None = None, dry_run: bool = False) -> Report:
        """As `Admin.import_`. The source may be another client's `export`."""
        return background.feed(lambda chunks: self._async.import_(chunks, tenant=tenant, dry_run=dry_run), source)

    export = _iterating(Admin.export)
    status = _blocking(Admin.status)
    checkup = _blocking(Admin.checkup)
    conversations = _blocking(Admin.conversations)
    conversation = _blocking(Admin.conversation)
    log = _blocking(Admin.log)
    pause = _blocking(Admin.pause)
    resume = _blocking(Admin.resume)
    cancel = _blocking(Admin.cancel)
    retry = _blocking(Admin.retry)
    delete = _blocking(Admin.delete)
    dead_letters = _blocking(Admin.dead_letters)
    retry_dead = _blocking(Admin.retry_dead)


class SyncClient:
    """`Client` without `await`. Any number of threads may share it, and it goes on working in a forked child.

    It connects at its first call, and need not be closed. Once Redis has been away for `timeout` seconds, every call
    raises `Unavailable`, also one that waits for a result or an event.
    """

    def __init__(
        self, url: str | None = None, *, tenant: str = "default", timeout: float = 30, **settings: Any
    ) -> None:
        self._async = Client(url, tenant=tenant, timeout=timeout, **settings)
        self._async._connections = self._connections = SyncConnections(self._async._connections.settings, timeout)

    def __enter__(self) -> Self:
        background.run(self._async.__aenter__)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def tenant(self) -> str:
        return self._async.tenant

    @property
    def admin(self) -> SyncAdmin:
        """The operator's calls. They span all tenants."""
        return SyncAdmin(self._connections)

    def for_tenant(self, tenant: str) -> Self:
        """A view for another tenant. It shares this client's connections, so closing either closes both."""
        view = copy.copy(self)
        view._async = self._async.for_tenant(tenant)
        return view

    def turn(self, conversation: str, turn_id: str) -> SyncTurn:
        return SyncTurn(self._async.turn(conversation, turn_id), self._connections)

    def follow(
        self, conversation: str, *, after: str | None = None, timeout: float | None = None
    ) -> Generator[Event, None, None]:
        """As `Client.follow`. Raises `TimeoutError` after `timeout` seconds without an event."""
        events = self._async.follow(conversation, after=after)
        return self._connections.read(self._async._key(conversation), events, timeout)

    send = _sending(Client.send)
    compact = _sending(Client.compact)
    say = _sending(Client.say)
    cancel = _blocking(Client.cancel)
    approve = _blocking(Client.approve)
    deny = _blocking(Client.deny)
    approvals = _blocking(Client.approvals)
    respond = _blocking(Client.respond)
    put_file = _blocking(Client.put_file)
    get_file = _blocking(Client.get_file)
    handover = _blocking(Client.handover)
    handback = _blocking(Client.handback)
    fork = _blocking(Client.fork)
    set_model = _blocking(Client.set_model)
    exists = _blocking(Client.exists)
    delete = _blocking(Client.delete)
    messages = _blocking(Client.messages)
    close = _blocking(Client.close)
