"""How the fleet stands."""

from collections import Counter
from typing import Literal, get_args
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from turnfleet_broker import keys
from turnfleet_broker.client.admin import pausing
from turnfleet_broker.client.admin.reports import Backlog, FleetStatus, Hold, RateLimit, Worker
from turnfleet_broker.client.admin.selection import Selection, State
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.runtime.rates import KINDS

_STATES: tuple[State, ...] = get_args(State)


class _Bucket(Struct):
    kind: int
    size: float
    ms: float
    level: float


class _Rates(Struct):
    """As `rates.lua` keeps them."""

    configured: dict[str, _Bucket]
    learnt: dict[str, _Bucket]
    paused_until: float
    at: float


async def workers(store: Store) -> tuple[list[Worker], float]:
    """And Redis's time."""
    now_ms, *found = await store.run(store.namespace.shared, "workers")
    listed = (
        {**msgspec.json.decode(said), "name": name.decode(), "last_seen": seen / 1000, "alive": lasts >= now_ms}
        for name, seen, lasts, said in found
    )
    ordered = sorted(listed, key=lambda each: (each["role"], each["host"], each["name"]))
    return msgspec.convert(ordered, list[Worker]), now_ms / 1000


async def status(store: Store) -> FleetStatus:
    (listed, now), shared = await workers(store), store.namespace.shared
    offers = [each.decode().split(" ") for each in await store.run(shared, "offered")]
    pools = {words[1] for words in offers if words[0] == "pool"}.union(*(each.needs for each in listed))
    streams = [keys.TURNS, keys.BACKGROUND_TURNS, *map(keys.calls_stream, sorted(pools))]
    both = [name for stream in streams for name in (stream, keys.suspects_stream(stream))]
    overviews = await store.everywhere("overview", *both, "", *_STATES)
    queues, states, queued, dead, dropped, gated = zip(*overviews, strict=True)

    backlog = [  # a stream's suspects count with it
        _backlog(stream, [measure for partition in queues for measure in partition[2 * index : 2 * index + 2]])
        for index, stream in enumerate(streams)
    ]
    backlog += (each for each in await _relayed(store) if each.waiting or each.running)
    gates: Counter[str] = Counter()
    for gate, count in (pair for pairs in gated for pair in pairs):
        gates[unquote(gate.decode())] += count
    models = {words[2] for words in offers if words[0] == "model"}
    stored = sorted(await store.run(shared, "rate_limits", *models))
    rates = {model.decode(): msgspec.json.decode(state, type=_Rates) for model, state in stored}
    return FleetStatus(
        namespace=store.namespace.settings.namespace,
        partitions=len(store.namespace.partitions),
        now=now,
        agents=sorted({words[1] for words in offers if words[0] == "agent"}),
        workers=listed,
        backlog=backlog,
        oldest_wait_seconds=max(each.oldest_wait_seconds for each in backlog),
        queued_turns=sum(queued),
        states=dict(zip(_STATES, map(sum, zip(*states, strict=True)), strict=True)),
        dead_letters=sum(dead),
        dropped_letters=sum(dropped),
        rate_limits=[limit for model, each in rates.items() for limit in _limits(model, each, now)],
        holds=_holds(rates, gates, now),
        gates=dict(sorted(gates.items())),
        pauses=list(map(Selection.of_terms, await pausing.rules(store))),
    )


def _backlog(stream: str, measures: list[list[int]]) -> Backlog:
    waiting, running, oldest_ms = zip(*measures, strict=True)
    return Backlog(stream=stream, waiting=sum(waiting), running=sum(running), oldest_wait_seconds=max(oldest_ms) / 1000)


async def _relayed(store: Store) -> list[Backlog]:
    """A webhook counts as running from when `jobs` has seen it until its last attempt."""
    [(entries, waited_ms)] = await store.run(store.namespace.intake, "backlog", "")
    outboxes = await store.everywhere("backlog", "outbox:webhooks", "deliveries", "outbox:replies")
    return [
        _backlog("intake", [[entries, 0, waited_ms]]),
        _backlog("outbox:webhooks", [[unseen, tried, ms] for (unseen, ms), (tried, _), _ in outboxes]),
        _backlog("outbox:replies", [[owed, 0, ms] for _, _, (owed, ms) in outboxes]),
    ]


def _limits(model: str, rates: _Rates, now: float) -> list[RateLimit]:
    sources: dict[Literal["configured", "learnt"], dict[str, _Bucket]]
    sources, elapsed_ms = {"configured": rates.configured, "learnt": rates.learnt}, now * 1000 - rates.at
    return [
        RateLimit(
            model=model,
            kind=KINDS[bucket.kind],
            source=source,
            limit=round(bucket.size),
            period_seconds=bucket.ms / 1000,
            remaining=int(max(0, min(bucket.size, bucket.level + elapsed_ms * bucket.size / bucket.ms))),
        )
        for source, buckets in sources.items()
        for _, bucket in sorted(buckets.items())
    ]


def _holds(rates: dict[str, _Rates], gates: Counter[str], now: float) -> list[Hold]:
    held = sorted(gate.removeprefix("model ") for gate in gates if gate.startswith("model "))
    return [Hold(model=model, cause="credentials", until=None) for model in held] + [
        Hold(model=model, cause="rate_limit", until=each.paused_until / 1000)
        for model, each in rates.items()
        if each.paused_until > now * 1000
    ]
