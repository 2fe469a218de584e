"""`make test-monitoring`: a real Prometheus scrapes every role, as real processes, under a mixed load."""

import asyncio
import base64
import re
import secrets
import time
from contextlib import AsyncExitStack
from string import Template

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import test_utils, web

from tests.monitoring.app import OUTSIDE, app, script
from tests.monitoring.boards import BOARDS, FOLDER, QUERIES
from tests.monitoring.declared import metrics
from tests.monitoring.prometheus import Prometheus
from tests.support.fleet import first
from tests.support.processes import ROOT, Process, Processes
from turnfleet.testing import Fleet
from turnfleet_broker.embedded import LOOPBACK

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(300)]

NAMESPACE = "shop"
PARKED, QUEUED_CALLS, DEAD_LETTERS = 5, 3, 1


class Roles(Processes):
    async def start(self, role, *arguments, program=None, **variables):
        settings = {f"TURNFLEET_{name.upper()}": str(value) for name, value in self._settings.items() if value}
        process = Process([role, self._target, "--metrics-port=0", *arguments], self._env | settings | variables)
        process._command[0] = program or process._command[0]
        await self.enter_context(process).said("started")
        return process


class Scene:
    """The fleet, and the dashboards as someone would see them who has had them open from the start."""

    def __init__(self, running, prometheus, gateway_url, redis):
        self.client, self.prometheus = running.client.for_tenant(OUTSIDE), prometheus
        self._gateway_url, self._redis, self._namespace = gateway_url, redis, running.settings.namespace
        self._began = time.monotonic()

    async def variables(self, board, **chosen):
        window = f"{time.monotonic() - self._began + 5:.0f}s"
        values = {"__rate_interval": window, "__range": window, "__interval": "1s"}
        for variable in BOARDS[board]["templating"]["list"]:
            if variable["type"] == "query":
                selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
                match = {"match[]": Template(selector).substitute(values)}
                options = await self.prometheus.get(f"label/{label}/values", **match)
                values[label] = chosen.get(label) or "|".join(options)
        return values

    async def answer(self, query, **chosen):
        expression = Template(query.expression).substitute(await self.variables(query.board, **chosen))
        return await self.query(expression)

    async def query(self, expression):
        return await self.prometheus.query(expression, time=str(self._moment))

    async def shown(self, board, panel, **chosen):
        """The panel's values, by their legends."""
        return {
            re.sub(r"{{(\w+)}}", lambda name, labels=labels: labels.get(name[1], ""), query.legend).strip(): value
            for query in QUERIES
            if (query.board, query.panel) == (board, panel)
            for labels, value in await self.answer(query, **chosen)
        }

    async def scraped_anew(self):
        now = await self.prometheus.value("vector(time())")
        await self.prometheus.until("min(timestamp(up) * up)", lambda oldest: oldest > now)

    async def run_mixed_load(self):
        prompts = "chat", "look", "look", "abort", "make up", "stop oddly", "fail", "go on", "hook", "overload"
        await asyncio.gather(
            *(self._ask("support", prompt) for prompt in prompts),
            *(self._ask("bulk", "chat", priority=each) for each in ("interactive", "background") * 3),
            self._outgrow_the_window(),
            self._cancel(),
            self._use_the_gateway(),
        )
        self._to_intake(agent="support", input="chat", reply_to=f"{self._namespace}:{OUTSIDE}")

    async def leave_work_waiting(self):
        for prompt in ["refund"] * (PARKED - QUEUED_CALLS) + ["render"] * QUEUED_CALLS:
            await self._send("support", prompt)
        self._to_intake(agent=OUTSIDE, input=OUTSIDE)

    async def stop_the_clock(self):
        """On a busy machine a scrape may time out. So look at one moment, a little ago, at which none had."""
        facts = (
            "min(up offset 3s) == 1",
            f'count(turnfleet_conversations{{state="waiting"}} offset 3s == {PARKED}) == 2',
            f"count(turnfleet_dead_letters offset 3s == {DEAD_LETTERS}) == 2",
        )
        self._moment = await self.prometheus.until(" and ".join(("vector(time() - 3)", *facts)), bool, timeout=60)

    def _to_intake(self, **fields):
        self._redis.xadd(f"{self._namespace}:intake", fields)

    def _send(self, agent, prompt, conversation=None, **options):
        conversation = conversation or OUTSIDE + secrets.token_hex(4)
        ours = {OUTSIDE: OUTSIDE}
        return self.client.send(agent, prompt, conversation=conversation, context=ours, labels=ours, **options)

    async def _ask(self, *arguments, **options):
        return await (await self._send(*arguments, **options)).result()

    async def _outgrow_the_window(self):
        for prompt in ("write", "chat"):
            await self._ask("writer", prompt, f"{OUTSIDE}-book")

    async def _cancel(self):
        turn = await self._send("support", "hang", conversation := f"{OUTSIDE}-cancelled")
        await first(turn, "tool_started")
        await self._send("support", "chat", conversation)
        assert await self.client.cancel(conversation, OUTSIDE) == 2
        await turn.result()

    async def _use_the_gateway(self):
        path = f"/v1/conversations/{OUTSIDE}/turns?wait=60"
        async with aiohttp.ClientSession(self._gateway_url) as session:
            for where, agent, accepted in ((path, "support", True), (path, OUTSIDE, False), (f"/{OUTSIDE}", "", False)):
                async with session.post(where, json={"agent": agent, "input": "chat"}) as response:
                    assert response.ok == accepted, await response.text()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scene(real_redis, tmp_path_factory):
    async def receive(request):
        return web.Response()

    async with AsyncExitStack() as stack:
        receiver = await stack.enter_async_context(test_utils.RawTestServer(receive, host=LOOPBACK))
        options = {"redis_url": real_redis.url, "coordinators": 0, "tool_workers": 0, "partitions": 4}
        running = await stack.enter_async_context(Fleet(app, script, lease_seconds=6, **options))
        roles = stack.enter_context(Roles("tests.monitoring.app:app", running.settings, running.api.url))
        webhook = {
            "WEBHOOK_URL": str(receiver.make_url("/")),
            "WEBHOOK_SECRET": f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        }
        processes = await asyncio.gather(
            roles.start("gateway", "--port=0"),
            roles.start("jobs", program=str(ROOT / ".venv-jobs/bin/python"), **webhook),
            *(roles.start("worker") for _ in range(2)),
            *(roles.start("tools", "--pool=default") for _ in range(2)),
        )
        ports = [(await each.said("serving metrics"))["port"] for each in processes]
        prometheus = Prometheus(tmp_path_factory.mktemp("scene"), ports, [FOLDER / "alerts.yml"], namespace=NAMESPACE)
        await stack.enter_async_context(prometheus)
        gateway_url = f"http://{LOOPBACK}:{(await processes[0].said('listening'))['port']}"

        scene = Scene(running, prometheus, gateway_url, real_redis.client)
        for _ in range(2):  # the second shows the series that the first has made
            await scene.run_mixed_load()
            await scene.scraped_anew()
        await scene.leave_work_waiting()
        await scene.stop_the_clock()
        yield scene


async def test_every_query_of_every_panel_returns_data_with_the_labels_of_its_legend(scene):
    empty = []
    for query in QUERIES:
        found = await scene.answer(query)
        labels = {name for labels, _ in found for name in labels}
        empty += [query] * (not found or not labels >= set(re.findall(r"{{(\w+)}}", query.legend)))

    assert empty == []


async def test_every_metric_is_served(scene):
    served = await scene.prometheus.get("label/__name__/values")

    assert {re.sub("_(bucket|sum|count)$", "", name) for name in served if "turnfleet" in name} == metrics().keys()


async def test_fleet_wide_figures_are_not_multiplied_by_the_replicas(scene):
    assert len(await scene.query('turnfleet_conversations{state="waiting"}')) == 2
    assert len(await scene.query('turnfleet_load{pool="default"}')) == 4

    assert await scene.shown("fleet", "Parked") == {"": PARKED}
    assert await scene.shown("fleet", "Dead letters") == {"": DEAD_LETTERS}
    assert (await scene.shown("fleet", "Backlog"))["calls:unserved"] == QUEUED_CALLS
    assert (await scene.shown("fleet", "Load"))["tools unserved"] == QUEUED_CALLS
    assert await scene.query('sum(turnfleet_turns_total{status="cancelled"})') == [({}, 4)]


async def test_the_panels_show_what_happened(scene):
    assert (await scene.shown("tools", "Sibling aborts")).keys() == {"check"}
    assert (await scene.shown("tools", "Time saved by starting mid-stream"))["support"] > 0
    assert (await scene.shown("model", "Cache share"))["support"] > 0
    assert min((await scene.shown("model", "Retries and fallbacks")).values()) > 0
    assert (await scene.shown("model", "Tokens freed"))["autocompact"] > 0
    assert (await scene.shown("interfaces", "Webhook attempts"))["crm delivered"] > 0


async def test_choosing_an_agent_narrows_the_panels(scene):
    assert (await scene.shown("model", "Cost per hour", agent="bulk")).keys() == {"bulk claude-opus-5-6"}
    assert await scene.shown("tools", "Latency by tool", agent="bulk") == {}


async def test_no_label_takes_its_value_from_a_caller_or_the_model(scene):
    series = await scene.prometheus.get("series", **{"match[]": '{__name__=~"turnfleet_.*"}'})

    assert {each["tool"] for each in series if "tool" in each} >= {"look", "unknown"}
    assert [each for each in series if OUTSIDE.lower() in str(each).lower()] == []


async def test_the_very_first_write_that_loses_its_worker_raises_alerts(scene):
    """Last, since it costs the fleet a process."""
    alerts = 'count(ALERTS{alertname=~"TurnfleetUnknownOutcomes|TurnfleetWorkersDying", alertstate="firing"})'
    assert await scene.prometheus.value(alerts) is None

    await scene.client.send("support", "crash")

    await scene.prometheus.until(alerts, lambda firing: firing == 2, timeout=60)
    rules = [rule for group in (await scene.prometheus.get("rules"))["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert "to crash may or may not" in str(await scene.prometheus.get("alerts"))
