import asyncio
import subprocess
import sys
import time

import pytest
from prometheus_client import REGISTRY

from tests.support.fleet import until
from tests.support.proxy import Proxy
from turnfleet import ConfigError, Usage
from turnfleet_worker.model.governor import RateLimit, budget, gate
from turnfleet_worker.model.governor.headers import pause_seconds, stated_buckets

YEAR = 365 * 86_400


def limits(size, remaining):
    return {"anthropic-ratelimit-requests-limit": str(size), "anthropic-ratelimit-requests-remaining": str(remaining)}


@pytest.fixture
async def ask(model):
    tasks = []

    def start_admission(governor, tokens=1, tenant="t", background=False):
        tasks.append(asyncio.create_task(governor.admit(model, tokens, tenant, background)))
        return tasks[-1]

    yield start_admission
    for task in tasks:
        task.cancel()


@pytest.fixture
def caught_up(model):
    async def after_two_more_renewals(governor):
        """Whatever could be admitted by now has been."""
        kept = governor._gates[model]
        for _ in range(3):
            before = kept._saving_since
            kept._report_due.set()
            await until(lambda: kept._saving_since != before)  # noqa: B023

    return after_two_more_renewals


@pytest.fixture
def few_probes(monkeypatch):
    monkeypatch.setattr(budget, "_PROBE_GROWTH_PER_SECOND", 1)


def done(tasks):
    return [task.result() for task in tasks if task.done()]


def at_once(admission):
    """The permit, if the coroutine gives it without once yielding to the event loop."""
    try:
        admission.send(None)
    except StopIteration as stop:
        return stop.value
    admission.close()
    return None


@pytest.mark.parametrize("headers", [{}, limits(1_000_000, 999_999)])
async def test_far_from_the_limit_nothing_is_awaited(start, ask, caught_up, model, headers):
    governor = await start()
    (await ask(governor)).answered(200, headers)
    await caught_up(governor)
    assert all(at_once(governor.admit(model, 1000, "t", background=n % 2 == 0)) for n in range(2000))


async def test_one_answer_without_limits_opens_a_cold_gate(start, ask, caught_up, few_probes):
    governor = await start()
    tasks = [ask(governor) for _ in range(1000)]
    await tasks[0]
    await caught_up(governor)
    assert len(done(tasks)) == 8
    tasks[0].result().answered(200, {})
    await caught_up(governor)
    assert len(done(tasks)) == 1000


async def test_a_server_that_does_not_answer_holds_nothing_back_for_long(start, ask):
    governor = await start()
    tasks = [ask(governor) for _ in range(20)]
    await until(lambda: len(done(tasks)) == 20)


async def test_a_failed_probe_makes_room_for_one_more(start, ask, caught_up, few_probes):
    governor = await start()
    tasks = [ask(governor) for _ in range(20)]
    (await tasks[0]).answered(529, {})
    (await tasks[1]).settle(Usage())
    await caught_up(governor)
    assert len(done(tasks)) == 10


async def test_a_cold_fleet_stays_within_the_limit_that_one_of_it_hears(start, ask, caught_up, few_probes):
    governors = [await start() for _ in range(3)]
    began = time.monotonic()
    tasks = [ask(governor) for _ in range(700) for governor in governors]
    await until(lambda: len(done(tasks)) == 24)
    for governor in governors:
        await caught_up(governor)
    tasks[0].result().answered(200, limits(100, 99))
    await until(lambda: len(done(tasks)) >= 95)
    for governor in governors:
        await caught_up(governor)
    assert len(done(tasks)) <= 100 + (time.monotonic() - began) * 100 / 60


async def test_one_429_pauses_every_coordinator(start, ask, caught_up, model):
    # With so long a lease, only the hint can tell the other in time.
    refused, other = await start(lease_seconds=3600), await start(lease_seconds=3600)
    (await ask(other)).answered(200, {})
    await caught_up(other)
    (await ask(refused)).answered(429, {"retry-after": "200"})
    assert not at_once(refused.admit(model, 1, "t", False))
    await until(lambda: other._gates[model]._budget.paused_until > time.monotonic() + 100)
    assert not at_once(other.admit(model, 1, "t", False))
    assert await other.admit(f"{model}:fast", 1, "t", False)


async def test_a_pause_ends(start, ask):
    governor = await start()
    permit = await ask(governor)
    began = time.monotonic()
    permit.answered(429, {"retry-after": "0.2"})
    await ask(governor)
    assert time.monotonic() - began >= 0.2


async def test_a_spend_limit_pauses_nobody(start, ask, model):
    governor = await start()
    (await ask(governor)).answered(429, {})
    assert at_once(governor.admit(model, 1, "t", False))


async def test_tenants_take_turns_and_background_comes_last(start, ask):
    governor, order = await start(RateLimit(requests=1, period=0.02)), []
    for tenant in ["batch"] * 2 + ["busy"] * 4 + ["quiet"] * 2:
        task = ask(governor, tenant=tenant, background=tenant == "batch")
        task.add_done_callback(lambda _, tenant=tenant: order.append(tenant))
    await until(lambda: len(order) == 8)
    assert order == ["busy", "quiet", "busy", "quiet", "busy", "busy", "batch", "batch"]


async def test_a_background_backlog_leaves_room_for_interactive_steps(start, ask, caught_up, model):
    governor = await start(RateLimit(requests=100, period=YEAR))
    backlog = [ask(governor, background=True) for _ in range(200)]
    (await backlog[0]).answered(200, {})
    await until(lambda: len(done(backlog)) >= 75)
    await asyncio.gather(*(ask(governor) for _ in range(20)))
    await caught_up(governor)
    assert len(done(backlog)) == 75
    assert REGISTRY.get_sample_value("turnfleet_rate_limit_headroom", {"model": model, "limit": "requests"}) == 0.05
    waits = {"model": model, "priority": "background"}
    assert REGISTRY.get_sample_value("turnfleet_rate_limit_wait_seconds_count", waits) == 75


async def test_an_estimate_is_corrected_and_cache_reads_are_free(start, ask, caught_up):
    governor = await start(RateLimit(input_tokens=1000, period=YEAR))
    first, second = await ask(governor, 900), ask(governor, 700)
    await caught_up(governor)
    assert not second.done()
    first.settle(Usage(input_tokens=100, cache_creation_input_tokens=100, cache_read_input_tokens=50_000))
    await second
    third = ask(governor, 100)
    await caught_up(governor)
    assert not third.done()


async def test_output_is_set_aside_by_the_size_of_recent_replies(start, ask, caught_up):
    governor = await start(RateLimit(output_tokens=10_000, period=YEAR))
    (await ask(governor)).settle(Usage(output_tokens=3000))
    tasks = [ask(governor) for _ in range(5)]
    await tasks[1]
    await caught_up(governor)
    assert len(done(tasks)) == 2


async def test_a_request_larger_than_the_bucket_gets_through_a_busy_fleet(start, ask):
    limit = RateLimit(input_tokens=1000, period=0.2)
    busy, other = await start(limit), await start(limit)
    backlog = [ask(busy, 100) for _ in range(3000)]
    (await backlog[0]).answered(200, {})
    await backlog[20]
    await ask(other, 1500)
    assert not backlog[-1].done()


async def test_cancelled_steps_cost_nothing_and_block_nobody(start, ask, model):
    governor = await start(RateLimit(input_tokens=1000, period=YEAR))
    waiting, admitted = ask(governor, 900), ask(governor, 900)
    await asyncio.sleep(0)
    waiting.cancel()
    while not governor._gates[model]._inside:
        await asyncio.sleep(0)
    admitted.cancel()
    await ask(governor, 900)
    assert waiting.cancelled()
    assert admitted.cancelled()


async def test_steps_go_on_while_redis_is_away(start, ask, real_redis):
    with Proxy(real_redis.port) as proxy:
        governor = await start(RateLimit(requests=10, period=1), url=proxy.url, lease_seconds=0.2)
        (await ask(governor)).answered(200, {})
    began = time.monotonic()
    tasks = [ask(governor) for _ in range(500)]
    await tasks[9]
    assert len(done(tasks)) <= 20 + 10 * (time.monotonic() - began)


async def test_an_unused_model_is_forgotten(start, ask, monkeypatch):
    monkeypatch.setattr(gate, "IDLE_SECONDS", 0)
    governor = await start(lease_seconds=0.2)
    (await ask(governor)).settle(Usage())
    await until(lambda: not governor._gates)
    assert await ask(governor)


@pytest.mark.parametrize("text", ["", "soon", "-1", "0", "nan", "inf", "1e99"])
def test_senseless_headers_are_ignored(text):
    assert stated_buckets(limits(text, text), RateLimit()) == []
    assert pause_seconds({"retry-after": text, "retry-after-ms": text}) == 0


def test_headers_are_per_minute_unless_they_repeat_the_configured_limit():
    configured = RateLimit(requests=50, period=2)
    assert [stated_buckets(limits(size, 1), configured)[0].ms for size in (50, 51)] == [2000, 60_000]


@pytest.mark.parametrize(
    "fields", [{"requests": 0}, {"input_tokens": 1.5}, {"output_tokens": True}, {"period": 0}, {"period": None}]
)
def test_a_bad_limit_is_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields))):
        RateLimit(**fields)


def test_stating_a_limit_loads_nothing_heavy():
    code = "import sys; from turnfleet_worker.model.governor import RateLimit; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "prometheus_client"} & set(loaded)
