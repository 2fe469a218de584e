"""`make test-jobs`: `arq_tool` against real arq workers, in an environment of its own because arq pins redis<6."""

import asyncio
import datetime
import json
import os
import pickle
import secrets
import subprocess
import sys

import pytest
import redis

from tests.jobs.functions import hold, refund
from tests.support.fleet import app, ask, until
from tests.support.servers import Server
from turnfleet.jobs import arq_tool
from turnfleet.testing import Call, Reply


@pytest.fixture(scope="module")
def arq_url(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("arq")) as server:
        env = {**os.environ, "ARQ_REDIS_URL": server.url}
        workers = [
            subprocess.Popen([sys.executable, "-m", "arq", f"tests.jobs.functions.{settings}"], env=env)
            for settings in ("JSON", "PICKLE")
        ]
        yield server.url
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def store(arq_url):
    with redis.Redis.from_url(arq_url, decode_responses=True) as client:
        yield client


@pytest.fixture
def label():
    return secrets.token_hex(4)


@pytest.fixture
def runs(store, label):
    return lambda: store.lrange(f"runs:{label}", 0, -1)


@pytest.fixture
def start(fleet, arq_url):
    """A fleet whose model calls the function `times` times in a row, and then repeats the last result."""

    def start(function, input, *, times=1, redis_url=arq_url, **options):
        tool = arq_tool(function, redis_url=redis_url, **options)
        return fleet(app(tool), lambda r: Reply(Call(tool.name, input)) if r.step < times else r.results[0].text)

    return start


async def test_a_job_runs_with_the_models_input_and_the_callers_context(start, label, runs):
    running = await start(refund, {"order_id": label}, from_context=["customer"])

    result = await ask(running, context={"customer": "u9"})

    assert json.loads(result.text) == {"customer": "u9", "cents": 100}
    assert len(runs()) == 1


async def test_a_job_does_not_run_without_the_context_it_needs(start, label, runs):
    running = await start(refund, {"order_id": label}, from_context=["customer"])

    assert (await ask(running)).text == "Did not run: the caller's context lacks customer."
    assert runs() == []


@pytest.mark.parametrize("options", [{}, {"queue": "pickled", "serializer": pickle}], ids=["json", "pickle"])
async def test_an_exception_is_a_plain_failure(start, label, options):
    result = await ask(await start(refund, {"customer": "u9", "order_id": label, "cents": -1}, **options))

    assert (result.text, len(result.unknown_calls)) == ("The job failed: ValueError('cents must be positive')", 0)


async def test_a_pickled_result_is_not_read_unless_asked_for(start, label):
    result = await ask(await start(refund, {"customer": "u9", "order_id": label}, queue="pickled"))

    assert "does the arq worker use another serializer?" in result.text


async def test_cancelling_the_turn_aborts_the_job(start, label, runs):
    running = await start(hold, {"label": label})
    turn = await running.client.send("a", "go", conversation="c")
    await until(runs)

    await running.client.cancel("c")
    await until(lambda: "cancelled" in runs())

    assert len((await turn.result()).unknown_calls) == 1


async def test_a_timeout_aborts_the_job(start, store, label, runs):
    await until(lambda: store.exists("arq:queue:health-check"))

    result = await ask(await start(hold, {"label": label}, timeout=2))
    await until(lambda: "cancelled" in runs())

    assert "outcome unknown" in result.text


async def test_a_job_that_no_worker_takes_expires_with_its_call(start, store, label):
    result = await ask(await start(hold, {"label": label}, queue=label, timeout=1))
    (job_id,) = store.zrange(label, 0, -1)

    await until(lambda: not store.exists(f"arq:job:{job_id}"))

    assert "timed out" in result.text


async def test_a_repeat_of_a_job_that_arq_cut_short_runs_again(start, label, runs):
    result = await ask(await start(hold, {"label": label}, job="brief", times=2))

    assert "outcome unknown" in result.text
    assert "TimeoutError" in result.text
    assert runs().count("cancelled") == 2


async def test_a_repeat_after_a_lost_tool_worker_takes_over_the_job(fleet, arq_url, store, label, runs, monkeypatch):
    monkeypatch.setattr("turnfleet.jobs.queue.ArqConnection._abort", lambda *_: asyncio.sleep(0))  # as in a real crash
    script = [Reply(Call("hold", {"label": label})), "done"]
    running = await fleet(app(arq_tool(hold, redis_url=arq_url, idempotent=True)), script, lease_seconds=1)
    turn = await running.client.send("a", "go", conversation="c")
    await until(runs)

    await running.kill(running.tool_workers[0])
    await running.add_tool_worker()
    store.set(f"release:{label}", 1)
    await turn.result()

    assert (running.api.requests[-1].results[0].text, runs()) == ("released", ["started"])


async def test_a_worker_that_keeps_no_result_is_pointed_out(start, label):
    result = await ask(await start(refund, {"customer": "u9", "order_id": label}, job="forgetful"))

    assert "does the arq worker keep results?" in result.text


async def test_an_argument_that_json_would_change_is_refused(start):
    async def book(ctx, day: datetime.date): ...

    result = await ask(await start(book, {"day": "2027-01-04"}))

    assert result.text.startswith("Did not run: its arguments cannot be serialized (Object of type date")


async def test_without_its_redis_a_job_did_not_run(start, label, tmp_path):
    result = await ask(await start(hold, {"label": label}, redis_url=f"unix://{tmp_path}/absent"))

    assert result.text == "Did not run: arq's Redis cannot be used (ConnectionError)."
