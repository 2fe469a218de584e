"""Real processes send their spans to a collector of the test's own."""

import asyncio
import signal
import sys

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.cli.test_roles import logged
from tests.support.fleet import app, ask, first, log_of, until
from turnfleet import Client
from turnfleet.testing import Call, Reply, ScriptedAPI
from turnfleet_broker.records import Traced, TurnStarted

APP = '''
from turnfleet import Agent, App, tool

@tool(read_only=True)
def find(order: str) -> str:
    """Look an order up."""
    raise LookupError(f"no {order}")

@tool(approval=True)
async def refund() -> str:
    """Refund."""
    return "refunded"

helper = Agent("helper", model="claude-haiku-5-5", tools=[find])
app = App([Agent("shop", model="claude-sonnet-5-6", tools=[refund], subagents=[helper])])
'''
CALLER = """
from turnfleet import SyncClient
from turnfleet_broker.tracing import export_if_asked
from opentelemetry import trace

export_if_asked()
with trace.get_tracer("web").start_as_current_span("checkout"):
    SyncClient().send("shop", "SECRET input", conversation="c", context={"key": "SECRET context"}).result()
"""
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class Collector:
    def __init__(self):
        self.spans = []

    async def receive(self, request):
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            self.spans += (span for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def path(self, span):
        parent = next((each for each in self.spans if each.span_id == span.parent_span_id), None)
        return f"{self.path(parent)} > {span.name}" if parent else span.name


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def model(request):
    if request.results:
        return "SECRET reply"
    if "haiku" in request.body["model"]:
        return Reply(Call("find", {"order": "SECRET order"}, id="toolu_find"))
    wants_refund = "refund" in str(request.body["messages"])
    return Reply(Call("refund") if wants_refund else Call("delegate", {"agent": "helper", "prompt": "SECRET task"}))


@pytest.fixture
async def collector(cli, real_redis, namespace):
    collector, routes = Collector(), web.Application()
    routes.router.add_post("/v1/traces", collector.receive)
    (cli.folder / "shop.py").write_text(APP)
    cli.use(real_redis.url, namespace)
    async with Server(routes) as server, ScriptedAPI(model) as api:
        cli.env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "scripted", "NO_PROXY": "127.0.0.1"}
        cli.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": str(server.make_url("")), "OTEL_BSP_SCHEDULE_DELAY": "20"}
        yield collector


async def drain(*roles):
    for role in roles:
        role.signal(signal.SIGTERM)
        assert (await role.ended()).status == 0


async def test_one_trace_runs_from_the_caller_through_a_sub_agent_into_the_tool_worker_without_content(cli, collector):
    roles = cli.start("worker", "shop"), cli.start("tools", "shop")
    caller = await asyncio.create_subprocess_exec(sys.executable, "-c", CALLER, env=cli.env)
    assert await caller.wait() == 0
    await drain(*roles)

    assert len({span.trace_id for span in collector.spans}) == 1
    assert {collector.path(span).removeprefix("checkout > invoke_agent shop") for span in collector.spans} == {
        "checkout",
        "",
        " > chat claude-sonnet-5-6",
        " > invoke_agent helper",
        " > invoke_agent helper > chat claude-haiku-5-5",
        " > invoke_agent helper > execute_tool find",
    }
    [tool], chat = collector.named("execute_tool find"), collector.named("chat claude-haiku-5-5")[0]
    assert attributes(tool).items() >= {("gen_ai.tool.call.id", "toolu_find"), ("error.type", "error")}
    assert attributes(tool)["gen_ai.conversation.id"] == "c"
    assert attributes(chat)["gen_ai.usage.input_tokens"] > 0
    assert "SECRET" not in str(collector.spans)


async def test_every_way_in_keeps_a_turn_in_one_trace_and_content_can_be_asked_for(
    cli, collector, real_redis, namespace
):
    cli.env["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    roles = cli.start("worker", "shop"), cli.start("tools", "shop"), cli.start("gateway", "shop", "--port", 0)
    traceparent, port = f"00-{TRACE}-{PARENT}-01", (await logged(roles[2], "listening"))["port"]

    url, turn = f"http://127.0.0.1:{port}/v1/conversations/http/turns", {"agent": "shop", "input": "hi"}
    async with aiohttp.request("POST", url, json=turn, headers={"traceparent": traceparent}) as response:
        assert response.status == 202
    real_redis.client.xadd(f"{namespace}:intake", turn | {"conversation": "intake", "traceparent": traceparent})
    async with Client(real_redis.url, namespace=namespace) as client:
        untraced = await client.send("shop", "refund", conversation="untraced")
        asked = await first(untraced, "approval_requested")
        await until(lambda: spans_of(collector, "untraced"))  # it has parked
        await client.approve("untraced", asked.call_id)
    await until(lambda: sum("turnfleet.status" in attributes(s) for s in collector.named("invoke_agent shop")) == 3)
    await drain(*roles)

    for conversation in ("http", "intake"):
        assert {span.trace_id.hex() for span in spans_of(collector, conversation)} == {TRACE}
    assert len(spans_of(collector, "untraced")) == 3
    assert len({span.trace_id.hex() for span in spans_of(collector, "untraced")} | {TRACE}) == 2
    assert attributes(collector.named("execute_tool refund")[0])["gen_ai.tool.call.result"] == '"refunded"'
    assert "SECRET reply" in str(collector.named("chat claude-sonnet-5-6"))


def spans_of(collector, conversation):
    return [span for span in collector.spans if attributes(span).get("gen_ai.conversation.id") == conversation]


async def test_nothing_is_stored_for_tracing_when_it_is_off(fleet):
    running = await fleet(app(), ["Hi."])
    await ask(running)
    assert [record.trace for record in await log_of(running, kind=TurnStarted | Traced)] == [""]
