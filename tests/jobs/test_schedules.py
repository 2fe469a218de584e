"""Schedules, which need no arq."""

import itertools
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest

from tests.intake.support import echo, inputs
from tests.jobs.support import AGENTS, running_jobs
from tests.support.fleet import until
from turnfleet import App, ConfigError, Schedule
from turnfleet.jobs import metrics

HOUR = 3600


def runs(cron, after, count):
    times = Schedule("s", cron, "a", "go", timezone="Europe/Berlin").times(datetime.fromisoformat(after).timestamp())
    return [f"{run:%d %H:%M%z}" for run in itertools.islice(times, count)]


def test_a_run_keeps_its_local_time_through_daylight_saving():
    assert runs("0 9 * * *", "2027-03-27T00:00Z", 2) == ["27 09:00+0100", "28 09:00+0200"]


def test_a_run_in_the_skipped_hour_comes_when_that_ends():
    assert runs("30 2 * * *", "2027-03-27T12:00Z", 2) == ["28 03:00+0200", "29 02:30+0200"]


def test_a_run_in_the_repeated_hour_comes_once():
    assert runs("30 2 * * *", "2027-10-30T12:00Z", 2) == ["31 02:30+0200", "01 02:30+0100"]
    assert runs("30 2 * * *", "2027-10-31T02:10+01:00", 1) == ["01 02:30+0100"]


def test_an_hourly_run_comes_in_both_of_the_repeated_hours():
    assert runs("0 * * * *", "2027-10-31T01:30+02:00", 3) == ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"name": "a b"}, "a schedule's name"),
        ({"cron": "0 9 * *"}, "Wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "no cron expression that ever runs"),
        ({"timezone": "Mars/Olympus"}, "there is no time zone"),
        ({"timezone": "../etc"}, "there is no time zone"),
        ({"catch_up": 0}, "catch_up must be"),
        ({"input": ""}, "empty"),
        ({"input": ["text"]}, "input must be text"),
        ({"context": {"a": object()}}, "context must be"),
        ({"labels": {"a": 1}}, "label"),
        ({"priority": "soon"}, "priority must be"),
        ({"agent": "nobody"}, "the app has no agent 'nobody'"),
    ],
)
def test_a_mistake_is_named_when_the_app_is_made(mistake, message):
    with pytest.raises(ConfigError, match=message):
        App(AGENTS, schedules=[Schedule(**{"name": "s", "cron": "0 9 * * *", "agent": "a", "input": "go"} | mistake)])


def test_two_schedules_cannot_share_a_name():
    with pytest.raises(ConfigError, match="two schedules are named 's'"):
        App(AGENTS, schedules=[Schedule("s", "0 9 * * *", "a", text) for text in "xy"])


async def test_replicas_send_each_run_once(fleet, real_redis):
    schedule = Schedule("s", "* * * * * *", "a", datetime.isoformat, conversation="c", tenant="acme", context={"k": 1})
    running = await fleet(App(AGENTS, schedules=[schedule]), echo)
    acme, fired = running.client.for_tenant("acme"), counted("fired")

    async with AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(running_jobs(running))
        await until(lambda: len(running.api.requests) >= 2)

    async def all_are_in():
        return len(await inputs(acme, "c")) >= counted("fired") - fired

    await until(all_are_in)
    sent = await inputs(acme, "c")
    entries = real_redis.client.xinfo_stream(f"{running.settings.namespace}:intake")["entries-added"]
    assert sent == sorted(set(sent))
    assert entries - len(sent) <= 1  # one may have been under way at the end


def counted(outcome):
    return metrics.RUNS.labels("s", outcome)._value.get()


@pytest.mark.parametrize(("catch_up", "sent"), [(HOUR, 1), (60, 0)])
async def test_of_the_runs_that_were_missed_only_the_last_is_sent_if_it_is_recent(fleet, real_redis, catch_up, sent):
    last = datetime.fromtimestamp((time.time() // 60 - 30) * 60, UTC)
    schedule = Schedule("s", f"{last.minute} * * * *", "a", datetime.isoformat, catch_up=catch_up)
    running = await fleet(App(AGENTS, schedules=[schedule]), echo)
    namespace, missed = running.settings.namespace, counted("missed")
    real_redis.client.hset(
        f"{namespace}:{{{namespace}:intake}}:schedules", "s", int(last.timestamp() - 5 * HOUR) * 1000
    )

    async with running_jobs(running):
        await until(lambda: counted("missed") - missed == 5 - sent and len(running.api.requests) == sent)

    assert real_redis.client.exists(f"{namespace}:intake") == sent
    assert await inputs(running.client, f"s-{last:%Y%m%dT%H%M%SZ}") == [last.isoformat()] * sent


async def test_a_new_schedule_starts_from_now(fleet, real_redis):
    half_an_hour_ago = datetime.fromtimestamp(time.time() - HOUR / 2, UTC)
    schedules = [
        Schedule("s", f"{half_an_hour_ago.minute} * * * *", "a", "old"),
        Schedule("t", "* * * * * *", "a", "new"),
    ]
    running = await fleet(App(AGENTS, schedules=schedules), echo)

    async with running_jobs(running):
        await until(lambda: running.api.requests)

    assert running.api.requests[0].prompt == "new"
