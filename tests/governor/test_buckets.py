"""The fleet's books. The buckets take a year to fill, so only spending moves them."""

import math

import pytest

from tests.support.fleet import until
from turnfleet_broker.runtime.rates import Account, Amounts, Bucket, Report

YEAR_MS = 365 * 86_400_000
INPUT = 2


def bucket(size=1000, remaining=None):
    return Bucket(INPUT, size, YEAR_MS, size if remaining is None else remaining)


def tokens(count):
    return Amounts(input_tokens=count)


async def report(account, spent=0, need=None, **fields):
    usual = {"charged": Amounts(), "unanswered": Amounts(), "configured": [bucket()], "pause_ms": 0}
    fields = usual | {"background": False} | fields
    return await account.exchange(Report(total=tokens(spent), need=need and tokens(need), **fields))


def left(grant):
    return round(grant.headroom[INPUT - 1] * 1000)


@pytest.fixture(params=["real", "fake"])
def join(request, connect, real_redis, fake_redis_url):
    async def open_account(model="m", **settings):
        return Account(await connect(real_redis.url if request.param == "real" else fake_redis_url, **settings), model)

    return open_account


async def test_everyone_spends_from_one_bucket_and_a_repeat_is_free(join):
    a, b = await join(), await join()
    assert [left(await report(*each)) for each in [(a, 100), (a, 100), (b, 200), (a, 50)]] == [900, 900, 700, 750]
    assert left(await report(await join("m:fast"))) == 1000


async def test_only_what_is_limited_is_rationed(join):
    assert (await report(await join())).amounts == Amounts(math.inf, 375, math.inf)


async def test_grants_never_add_up_to_more_than_there_is(join):
    grants = [await report(await join(), need=200) for _ in range(6)]
    assert sum(grant.amounts.input_tokens for grant in grants) <= 950
    assert grants[0].wait == 0 < grants[-1].wait


@pytest.mark.parametrize(("configured", "learnt"), [(1000, 9000), (9000, 1000)])
async def test_the_lower_limit_wins(join, configured, learnt):
    grant = await report(await join(), configured=[bucket(configured)], learnt=[bucket(learnt)])
    assert grant.amounts.input_tokens == 375


async def test_headers_lower_the_level_for_all_and_never_raise_it(join):
    a, b = await join(), await join()
    await report(a, configured=[], learnt=[bucket(remaining=900)])
    await report(a, configured=[], learnt=[bucket(remaining=400)])
    grant = await report(b, configured=[], learnt=[bucket(remaining=800)])
    assert (left(grant), grant.known) == (400, True)


async def test_the_first_headers_lack_what_is_on_its_way(join):
    a, b = await join(), await join()
    await report(a, 300, configured=[], unanswered=tokens(300))
    grant = await report(b, 200, configured=[], unanswered=tokens(100), learnt=[bucket(remaining=900)])
    assert left(grant) == 500


async def test_background_leaves_headroom(join):
    a = await join()
    assert (await report(a, 700, need=100, background=True)).wait > 0
    assert (await report(a, 700, need=250)).amounts.input_tokens == 250


async def test_small_requests_do_not_overtake_a_large_one_elsewhere(join):
    large, small = await join(), await join()
    assert (await report(large, 500, need=800)).wait > 0
    assert (await report(small, need=10)).wait > 0
    assert (await report(large, 0, need=800)).wait == 0


async def test_interactive_overtakes_background_elsewhere(join):
    assert (await report(await join(), 500, need=600, background=True)).wait > 0
    assert (await report(await join(), need=100)).wait == 0


async def test_a_full_bucket_admits_anything_and_is_then_in_debt(join):
    a = await join()
    assert (await report(a, need=3000)).amounts.input_tokens == 3000
    assert (await report(a, 3000, need=1)).wait > 2 * YEAR_MS / 1000


async def test_the_grant_of_a_dead_coordinator_runs_out(join):
    dead, alive = await join(lease_seconds=0.2), await join()
    assert (await report(dead, need=900)).wait == 0

    async def granted():
        return (await report(alive, need=900)).wait == 0

    await until(granted)
    assert (await report(alive)).coordinators == 1
