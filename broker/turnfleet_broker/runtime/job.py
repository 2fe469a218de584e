"""A tool worker's hold on one call."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from turnfleet_broker.records import CallStarted, Changes, InputRequested, LateResult, Traits, encode
from turnfleet_broker.results import Outcome
from turnfleet_broker.runtime.lease import Lease, Source
from turnfleet_broker.waiting import wait_at_most


class Ended(Exception):
    """The call is no longer this worker's."""


class _OpenCall(Struct):
    id: str
    pool: str
    traits: Traits
    dispatched: int
    key: str = ""
    trace: str = ""
    started: str = ""
    state: str = ""
    schema: str = ""
    errand: bool = False
    guarded: bool = False


_decode_call = msgspec.json.Decoder(_OpenCall).decode
_decode_started = msgspec.json.Decoder(CallStarted).decode


class Job(Lease):
    def __init__(self, source: Source, token: str, claimed: list[Any], now: int) -> None:
        entry, key, turn, call, record, self.context, started = claimed
        super().__init__(source, entry.decode(), key.decode(), turn.decode(), token)
        details = _decode_call(call)
        self.call, self.pool, self.traits = details.id, details.pool, details.traits
        self.idempotency_key = details.key or details.id
        self.errand = details.errand
        """No model has asked for it."""
        self.state, self.trace = details.state, details.trace
        self.approved_schema = details.schema
        """If a person has approved the call: what its input meant to them."""
        self.guarded = details.guarded
        """The model may see its output only through a hook."""
        self.record = _decode_started(record)
        self.started = bool(started)
        """False if this worker lacks the tool: the call is held, and may not be run."""
        self.repeated = details.started not in ("", token)
        """A worker before this one may have run it."""
        self.dispatched_at, self.taken_at = details.dispatched / 1000, now / 1000
        self.revoked = False
        """The call has been ended without this worker, and should stop."""
        self.on_revoked: Callable[[], None] | None = None
        self._questions: dict[str, int] = {}

    @property
    def queued_at(self) -> float:
        return int(self.entry.partition("-")[0]) / 1000

    def hear(self, hint: bytes) -> None:
        self.revoked = True
        if self.on_revoked and (self.traits.interruptible or self.traits.read_only):
            self.on_revoked()

    def renewed(self, verdict: bytes) -> None:
        if verdict == b"stop":
            self.hear(b"")

    async def asset(self, name: str, *value: str) -> str | None:
        """Raises `Ended`."""
        found = await self.source.shard.run("asset", self.key, self.call, self.token, name, *value, durable=True)
        if not found:
            raise Ended
        return None if found[0] is None else str(found[0], "utf-8")

    async def ask(self, message: str, schema: bytes, heartbeat_seconds: float) -> bytes:
        """Wait for the caller's answer, as JSON. Raises `Ended`."""
        request, shard, woken = self._request_id(message, schema), self.source.shard, asyncio.Event()
        record = encode(InputRequested(self.call, request, self.record.name, message, msgspec.Raw(schema)))

        def hear(_: bytes) -> None:
            woken.set()

        shard.subscribe(f"watch:{self.key}", hear)
        try:
            while True:
                woken.clear()
                answer: bytes | None = await shard.run(
                    "ask", self.key, self.call, self.token, request, record, durable=True
                )
                if answer is None:
                    raise Ended
                if answer:
                    return answer
                await wait_at_most(woken, heartbeat_seconds)
        finally:
            shard.unsubscribe(f"watch:{self.key}", hear)

    def _request_id(self, message: str, schema: bytes) -> str:
        """The same when the call is run again, so that the caller's answers outlive a worker."""
        digest = hashlib.blake2b(schema + message.encode(), digest_size=8).hexdigest()
        self._questions[digest] = self._questions.get(digest, 0) + 1
        return f"{self.call}#{digest}-{self._questions[digest]}"

    async def start_is_safe(self) -> bool:
        """Whether a failover would still know that this call has started."""
        return bool(await self.source.shard.run("confirm", self.key, "", self.call, self.token, durable=True))

    async def settle(self, outcome: Outcome, content: bytes, changes: Changes | None = None) -> bool:
        """False if the call had already ended."""
        return await self._settle(outcome, content, *[encode(changes)] * bool(changes))

    async def release(self, why: str) -> None:
        """Give the call to another worker if it may run again, else end it."""
        await self._settle("released", why)

    async def decline(self, why: str) -> bool:
        """Give a call that we have not run to another worker. False if it had already ended."""
        return await self._settle("declined", why)

    async def refuse(self, why: str) -> bool:
        """End a call that we have not run. False if it had already ended."""
        return await self._settle("not_run", why)

    async def settle_late(self, outcome: Outcome, content: bytes, changes: Changes | None, note: str) -> None:
        record = LateResult(
            self.call, self.record.name, self.record.use_id, outcome, msgspec.Raw(content), note, changes, self.turn
        )
        await self.source.shard.run("settle_late", self.key, self.call, self.token, encode(record), durable=True)

    async def _settle(self, outcome: str, *said: bytes | str) -> bool:
        # A read whose result a failover loses is simply run again.
        durable = not self.traits.read_only
        return bool(
            await self.source.shard.run("settle", self.key, self.call, self.token, outcome, *said, durable=durable)
        )
