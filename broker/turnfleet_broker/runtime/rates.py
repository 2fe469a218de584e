"""A coordinator's account with the fleet's token buckets for one model. `rates.lua` keeps them."""

import asyncio
import contextlib
import math
import secrets
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from turnfleet_broker.errors import Unavailable
from turnfleet_broker.namespace import Namespace


class Amounts(Struct, frozen=True, array_like=True, gc=False):
    requests: float = 0
    input_tokens: float = 0
    output_tokens: float = 0

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )

    def __sub__(self, other: "Amounts") -> "Amounts":
        return Amounts(
            self.requests - other.requests,
            self.input_tokens - other.input_tokens,
            self.output_tokens - other.output_tokens,
        )

    def covers(self, other: "Amounts") -> bool:
        return (
            self.requests >= other.requests
            and self.input_tokens >= other.input_tokens
            and self.output_tokens >= other.output_tokens
        )


KINDS = dict(enumerate(Amounts.__struct_fields__, start=1))
"""Numbered as Lua indexes them."""


class Bucket(Struct, frozen=True, gc=False):
    kind: int
    size: int
    ms: float
    """How long it takes to fill."""
    remaining: int
    """It holds no more than this now."""


class Report(Struct, kw_only=True, omit_defaults=True):
    total: Amounts
    """All that this coordinator has ever spent."""
    charged: Amounts
    """The total of its last report that was answered."""
    unanswered: Amounts
    """The cost of its requests that the API may not have counted yet."""
    configured: list[Bucket]
    learnt: list[Bucket] | None = None
    """From the latest headers, if any have come since the last report."""
    pause_ms: int
    need: Amounts | None = None
    """The cost of the step that is first in its line."""
    background: bool


class Grant(NamedTuple):
    amounts: Amounts
    """What may be spent beyond the reported total."""
    wait: float
    """Seconds until the need can be met."""
    pause: float
    """Seconds for which the API has told the fleet to stay away."""
    known: bool
    """Someone has heard from the API which limits it has, if any."""
    coordinators: int
    headroom: list[float]
    """How full the buckets of each kind are, from 0 to 1."""


class Account:
    def __init__(self, namespace: Namespace, model: str) -> None:
        self._shard, self._model = namespace.shared, model
        self._name = secrets.token_hex(8)
        self.grant_seconds = namespace.settings.lease_seconds
        self.renew_seconds = namespace.settings.heartbeat_seconds

    async def exchange(self, report: Report) -> Grant:
        """After `Unavailable` the account starts afresh, from what the next report calls charged."""
        arguments = self._model, self._name, int(self.grant_seconds * 1000), msgspec.json.encode(report)
        try:
            async with asyncio.timeout(max(1, self.renew_seconds)):
                amounts, wait_ms, pause_ms, known, coordinators, left = await self._shard.run("rates", *arguments)
        except TimeoutError:
            self._name = secrets.token_hex(8)
            raise Unavailable("Redis did not answer in time") from None
        granted = Amounts(*(math.inf if amount < 0 else amount for amount in amounts))
        return Grant(granted, wait_ms / 1000, pause_ms / 1000, bool(known), coordinators, [n / 1000 for n in left])

    @contextlib.contextmanager
    def watching(self, on_news: Callable[[], None]) -> Iterator[None]:
        """News is a pause, or limits that were not known."""

        def listener(_: bytes) -> None:
            on_news()

        self._shard.subscribe(f"rates:{self._model}", listener)
        try:
            yield
        finally:
            self._shard.unsubscribe(f"rates:{self._model}", listener)
