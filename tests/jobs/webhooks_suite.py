"""`make test-jobs`: webhooks, through real arq workers to a real endpoint."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest
import standardwebhooks
from aiohttp import web

from tests.intake.support import Caller, echo, is_gone
from tests.jobs.support import AGENTS, SECRET, Endpoint, hang, running_jobs
from tests.redis_faults.acl import RULES
from tests.support.fleet import MODEL, ask, log_of, until
from tests.support.processes import Process
from tests.support.servers import Cluster, SentinelSet, Server, acl_url
from turnfleet import Agent, App, ConfigError, Limits, Webhook, tool
from turnfleet.testing import Call, Reply
from turnfleet_broker.client.admin import Selection
from turnfleet_broker.keys import partition_prefix
from turnfleet_broker.records import TurnEnded

GUIDE = (Path(__file__).parents[2] / "docs/jobs.md").read_text()


@pytest.fixture
async def endpoint(monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    async with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def hook(endpoint):
    def hook(name="crm", **options):
        return Webhook(name, f"{endpoint.url}/{name}", secret_env="SECRET", **{"retry_delays": [0.01] * 2, **options})

    return hook


@pytest.fixture
def start(fleet, hook):
    def start(*webhooks, agents=AGENTS, script=echo, **options):
        return fleet(App(agents, webhooks=webhooks or [hook()]), script, **options)

    return start


@pytest.fixture
def stored(real_redis):
    def stored(running, stream):
        namespace = running.settings.namespace
        return Caller(real_redis.client, namespace).read(partition_prefix(namespace, 0, 1) + stream)

    return stored


def process(running, endpoint, target="app", **variables):
    settings = {"redis_url": running.settings.redis_url, "namespace": running.settings.namespace, "lease_seconds": 1}
    variables = {f"TURNFLEET_{name.upper()}": str(value) for name, value in (settings | variables).items()}
    arguments = ["jobs", f"tests.jobs.app:{target}", "--metrics-port", "0", "--log-level", "debug"]
    return Process(arguments, {**os.environ, **variables, "ENDPOINT": f"{endpoint.url}/token-in-the-path"})


async def test_the_guides_receiver_verifies_a_result_with_the_reference_library(start, endpoint, monkeypatch):
    guide = {}
    for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(code, guide)
    monkeypatch.setenv("CRM_WEBHOOK_SECRET", SECRET)
    running = await start()

    async with running_jobs(running):
        turn = await running.client.for_tenant("acme/eu").send("a", "Grüße", conversation="c 1", context={"k": "hush"})
        ((_, headers, body),) = await endpoint.got(1)

    event = guide["receive"](body, headers)
    result = event["data"].pop("result")
    assert (event["type"], result["status"], result["text"]) == ("result", "completed", "re: Grüße")
    assert event["data"] == {"tenant": "acme/eu", "conversation": "c 1", "turn": turn.id}
    assert b"hush" not in body
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        guide["receive"](body.replace(b"completed", b"cancelled"), headers)


async def test_while_a_secret_is_rotated_either_verifies(start, endpoint, monkeypatch):
    secrets = [SECRET, "whsec_" + "A" * 32]
    monkeypatch.setenv("SECRET", " ".join(secrets))
    running = await start()

    async with running_jobs(running):
        await ask(running)
        ((_, headers, body),) = await endpoint.got(1)

    assert [standardwebhooks.Webhook(each).verify(body, headers)["type"] for each in secrets] == ["result"] * 2


@pytest.mark.parametrize("delegated", [False, True])
async def test_an_approval_request_can_be_answered_from_its_webhook(start, hook, endpoint, stored, delegated):
    @tool(approval=True)
    async def refund(cents: int) -> str:
        """Refund."""
        return "refunded"

    def script(request):
        first = (
            Call("refund", {"cents": 5})
            if "refund" in request.tools
            else Call("delegate", {"agent": "b", "prompt": "go"})
        )
        return "done" if request.step else Reply(first)

    clerk = Agent("b" if delegated else "a", model=MODEL, tools=[refund], description="Refunds.")
    agents = [Agent("a", model=MODEL, subagents=[clerk]) if delegated else clerk]
    hooks = hook("desk", events=["approval_requested"]), hook("crm", events=["result"])
    running = await start(*hooks, agents=agents, script=script)

    async with running_jobs(running):
        turn = await running.client.send("a", "go", conversation="c")
        (asked,) = await endpoint.got(1)
        await running.client.approve(asked.data["conversation"], asked.data["call_id"])
        await turn.result()
        await until(lambda: not stored(running, "outbox:webhooks") + stored(running, "deliveries"))

    assert (asked.data["name"], asked.data["input"]) == ("refund", {"cents": 5})
    assert [each.path for each in endpoint.received] == ["/desk", "/crm"]


async def test_replicas_that_start_late_deliver_each_event_once(start, endpoint, stored):
    running = await start()
    await asyncio.gather(*(ask(running, conversation=str(number)) for number in range(250)))

    async with running_jobs(running), running_jobs(running):
        await until(lambda: not stored(running, "outbox:webhooks") + stored(running, "deliveries"))

    assert sorted(int(each.data["conversation"]) for each in endpoint.received) == list(range(250))
    assert len({each.id for each in endpoint.received}) == 250


async def test_a_failure_is_tried_again_under_the_same_id(start, hook, endpoint, stored):
    async def hang_up(request):
        request.transport.abort()
        await hang(request)

    redirect = web.Response(status=307, headers={"location": f"{endpoint.url}/elsewhere"})
    endpoint.answers = [500, redirect, hang, hang_up, web.Response(status=429, headers={"retry-after": "1"})]
    running = await start(hook(timeout=1, retry_delays=[0.01] * 5))

    async with running_jobs(running):
        await ask(running)
        received = await endpoint.got(6)

    assert {(each.path, each.id, each.body) for each in received} == {("/crm", received[0].id, received[0].body)}
    assert int(received[5].headers["webhook-timestamp"]) > int(received[4].headers["webhook-timestamp"])
    assert stored(running, "deliveries") + stored(running, "dead") == []


async def test_an_answer_without_an_end_counts_by_its_status(start, endpoint, stored):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(bytes(2**16))
            await asyncio.sleep(0)

    endpoint.answers = [endless]
    running = await start()

    async with running_jobs(running):
        await ask(running)
        await endpoint.got(1)

    assert (len(endpoint.received), stored(running, "deliveries")) == (1, [])


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (410, 1)])
async def test_what_is_given_up_can_be_retried_from_the_dead_letters(start, hook, endpoint, stored, status, attempts):
    async def answer(request):
        return status if request.path == "/crm" else 200

    endpoint.otherwise = answer
    running = await start(hook(), hook("other"))

    async with running_jobs(running):
        await ask(running)
        await until(lambda: stored(running, "dead") and not stored(running, "deliveries"))
        (letter,), endpoint.otherwise = stored(running, "dead"), 200
        await running.client.admin.retry_dead(Selection(everything=True))
        await endpoint.got(attempts + 2)

    assert letter["reason"] == f"webhook crm, attempt {attempts}: the endpoint answered {status}"
    assert sorted(each.path for each in endpoint.received) == ["/crm"] * (attempts + 1) + ["/other"]
    assert len({each.id for each in endpoint.received}) == 1


async def test_an_endpoint_that_hangs_holds_up_no_other(start, hook, endpoint):
    async def answer(request):
        return await hang(request) if request.path == "/slow" else 200

    endpoint.otherwise = answer
    running = await start(hook("slow", timeout=120), hook("quick"), drain_seconds=0)

    async with running_jobs(running, concurrency=1):
        for _ in range(3):
            await ask(running)
        await endpoint.got(4)

    assert sorted(each.path for each in endpoint.received) == ["/quick"] * 3 + ["/slow"]


async def test_erasing_a_conversation_leaves_nothing_of_it(start, hook, endpoint, tmp_path):
    endpoint.otherwise = 500
    with Server(tmp_path, "--rdbcompression", "no") as server:
        running = await start(
            hook("patient", retry_delays=[3600]),
            hook("brief", retry_delays=[]),
            redis_url=server.url,
            namespace="turnfleet",
        )
        async with running_jobs(running):
            await ask(running, "jane's words", conversation="jane")
            await endpoint.got(2)
        await ask(running, "jane's words", conversation="jane")

        def mentions():
            """A stream keeps the bytes of a deleted entry for a while, so it is read instead of dumped."""
            redis = server.client
            values = {
                key: redis.xrange(key) if redis.type(key) == b"stream" else redis.dump(key) for key in redis.scan_iter()
            }
            return {
                key.decode().partition("}:")[2] or key for key, value in values.items() if "jane" in f"{key}{value}"
            }

        assert mentions() >= {"outbox:webhooks", "deliveries", "dead"}
        assert [json.loads(server.client.get(job))["f"] for job in server.client.keys("arq:job:*")] == ["deliver"]
        await running.client.delete("jane")

        assert mentions() == set()


async def test_a_retry_does_not_tell_of_a_conversation_that_was_erased(start, endpoint, real_redis):
    async def erase_and_fail(_):
        await running.client.delete("c")
        return 500

    endpoint.answers = [erase_and_fail]
    running = await start()

    async with running_jobs(running):
        await ask(running)
        await endpoint.got(1)
        await until(lambda: not real_redis.client.keys(f"arq:*:{running.settings.namespace}:*"))

    assert len(endpoint.received) == 1


async def test_closing_an_idle_conversation_is_no_result(start, stored):
    running = await start(agents=[Agent("a", model=MODEL, limits=Limits(idle_timeout=0.05))])
    await ask(running)

    async def closed():
        return len(await log_of(running, kind=TurnEnded)) == 2

    await until(closed)

    assert len(stored(running, "outbox:webhooks")) == 1


async def test_a_retention_waits_for_a_webhook_that_is_being_retried(start, hook, endpoint):
    endpoint.answers = [500]
    running = await start(hook(retry_delays=[0.5]), lease_seconds=0.4)
    await running.client.send("a", "hi", conversation="c", retention=0.001)

    async with running_jobs(running):
        await until(lambda: is_gone(running.client, "c"))

    assert [each.data["result"]["text"] for each in endpoint.received] == ["re: hi"] * 2


async def test_a_delivery_for_a_webhook_that_was_removed_is_buried(start, hook, endpoint, stored, monkeypatch):
    monkeypatch.setattr("turnfleet.jobs.dispatch._ORPHAN_LEASES", 0)
    endpoint.otherwise = 500
    running = await start(hook(retry_delays=[3600]))
    async with running_jobs(running):
        await ask(running)
        await endpoint.got(1)

    async with running_jobs(running, App(AGENTS, webhooks=[hook("new")])):
        await until(lambda: stored(running, "dead"))

    assert stored(running, "dead")[0]["reason"] == "the app has no webhook crm"


async def test_a_drain_lets_an_attempt_finish(start, endpoint, stored):
    answered = asyncio.Event()

    async def slowly(_):
        await answered.wait()
        return 200

    endpoint.answers = [slowly]
    running = await start()

    async with running_jobs(running) as jobs:
        await ask(running)
        await endpoint.got(1)
        jobs.drain()
        await asyncio.sleep(0)
        assert (jobs.live, jobs.ready) == (True, False)
        answered.set()

    assert stored(running, "deliveries") == []


async def test_it_runs_as_the_documented_acl_user(start, endpoint, tmp_path):
    with Server(tmp_path) as server:
        url = acl_url(server, f"{RULES} {re.search(r'also needs `(.*?)`', GUIDE)[1]}")
        endpoint.answers = [500]
        running = await start(redis_url=url, namespace="turnfleet")
        async with running_jobs(running):
            await ask(running)
            await endpoint.got(2)

        assert [each["object"] for each in server.client.acl_log() if not each["object"].startswith("client")] == []


async def test_it_runs_in_memory(start, endpoint, fake_redis_url):
    running = await start(redis_url=fake_redis_url)

    async with running_jobs(running):
        await ask(running)
        assert (await endpoint.got(1))[0].data["result"]["text"] == "re: hi"


async def test_with_cluster_the_queue_is_on_a_plain_redis_that_may_lose_it(start, hook, endpoint, tmp_path):
    with Cluster(tmp_path, durable=False) as cluster, Server(tmp_path) as plain:
        options = {"redis_url": cluster.url, "namespace": "turnfleet", "lease_seconds": 1}
        running = await start(hook(retry_delays=[3600]), **options)
        with pytest.raises(ConfigError, match=r"TURNFLEET_JOBS_REDIS_URL.* is a Cluster"):
            await running.app.jobs(running.settings).run()
        endpoint.otherwise = 500

        async with running_jobs(running, redis_url=plain.url) as jobs:
            await asyncio.gather(*(ask(running, conversation=str(number)) for number in range(30)))
            await endpoint.got(30)
            plain.kill()
            await until(lambda: not jobs.ready)
            assert jobs.live
            endpoint.otherwise = 200
            plain.start()
            await endpoint.got(60)
            assert jobs.ready

        first, second = ({each.id for each in half} for half in (endpoint.received[:30], endpoint.received[30:]))
        assert (len(first), second) == (30, first)
        assert [key for node in cluster.nodes for key in node.client.keys("arq:*")] == []


async def test_a_queue_that_is_emptied_unnoticed_is_refilled(start, hook, endpoint, real_redis):
    endpoint.answers = [500]
    running = await start(hook(retry_delays=[3600]), lease_seconds=0.4)
    queue = real_redis.client.from_url(f"{real_redis.url}/7")

    async with running_jobs(running, redis_url=f"{real_redis.url}/7"):
        await ask(running)
        await endpoint.got(1)
        queue.flushdb()
        await endpoint.got(2)


async def test_it_follows_a_sentinel_failover(start, endpoint, tmp_path):
    with SentinelSet(tmp_path, replicas=2) as servers:
        running = await start(redis_url=servers.url, namespace="turnfleet", lease_seconds=2)
        async with running_jobs(running):
            await ask(running, "before")
            await endpoint.got(1)
            (old := servers.primary()).kill()
            await asyncio.to_thread(servers.wait_for_failover, old)
            await ask(running, "after")
            await until(lambda: any(each.data["result"]["text"] == "re: after" for each in endpoint.received))


async def test_a_delivery_outlives_the_process_that_was_making_it(start, endpoint, stored):
    endpoint.answers = [hang]
    running = await start()
    await ask(running)

    with process(running, endpoint) as first:
        await endpoint.got(1, timeout=60)
        first.kill()
    with process(running, endpoint):
        before, after = await endpoint.got(2, timeout=60)
        await until(lambda: not stored(running, "deliveries"))

    assert (before.id, before.body) == (after.id, after.body)


async def test_the_process_outlasts_redis_and_logs_no_secret(start, endpoint, tmp_path):
    endpoint.answers = [500]
    with Server(tmp_path, durable=True) as server:
        running = await start(redis_url=server.url, namespace="turnfleet", lease_seconds=1)
        with process(running, endpoint, "scheduled") as jobs:
            await jobs.started()
            await endpoint.got(2)
            assert [await jobs.probe(path) for path in ("/readyz", "/metrics")] == [200, 200]

            server.kill()

            async def unready():
                return await jobs.probe("/readyz") == 503

            await until(unready)
            await jobs.said("arq's queue is unavailable; trying again")
            assert await jobs.probe("/healthz") == 200
            server.start()
            await ask(running, "after")
            await until(lambda: any(each.data["conversation"] == "c" for each in endpoint.received))
            await jobs.terminate()

            assert await jobs.exit_code() == 0
            assert [word for word in (SECRET[6:], "token-in-the-path", "re: ") if word in jobs.output] == []


async def test_status_shows_jobs_and_what_waits_for_it(start, endpoint):
    endpoint.otherwise = hang
    running = await start(lease_seconds=1, drain_seconds=0)
    await ask(running)

    async def shows(jobs, webhooks):
        status = await running.client.admin.status()
        busy = [each.busy for each in status.workers if each.role == "jobs"]
        owed = [(each.waiting, each.running) for each in status.backlog if each.stream == "outbox:webhooks"]
        return (busy, owed) == (jobs, [webhooks])

    assert await shows([], (1, 0))
    async with running_jobs(running):
        await until(lambda: shows([1], (0, 1)))
    assert await shows([], (0, 1))
