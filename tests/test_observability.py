"""What an operator sees of a coordinator and a tool worker, as real processes, after one conversation."""

import asyncio
import json
from types import SimpleNamespace

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleet import MODEL, until
from tests.support.fleet import app as app_with
from tests.support.processes import Processes
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Fleet, Reply, Thinking

PRIVATE = "for your eyes only"


@tool(read_only=True)
async def echo(text: str) -> str:
    return text


@tool
def crash(ctx: ToolContext, text: str) -> None:
    ctx.progress(text)
    raise RuntimeError(text, ctx.context)


app = app_with(echo, crash, system=PRIVATE)

CALLS = Call("echo", {"text": PRIVATE}), Call("crash", {"text": PRIVATE}), Call("echo", {PRIVATE: 1}), Call("made_up")
SCRIPT = [
    Reply(Thinking(PRIVATE), PRIVATE, *CALLS, usage={"input_tokens": 100, "output_tokens": 10}),
    Reply(PRIVATE, usage={"input_tokens": 200, "output_tokens": 20}),
]


async def scrape(process):
    port = (await process.said("serving metrics"))["port"]
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
        return [sample for family in text_string_to_metric_families(await response.text()) for sample in family.samples]


def values(samples, name, **labels):
    return [
        each.value for each in samples if each.name == f"turnfleet_{name}" and labels.items() <= each.labels.items()
    ]


async def look_at(process, last_metric, **labels):
    async def settled():
        samples = await scrape(process)
        return values(samples, "backlog") and any(values(samples, last_metric, **labels))

    await until(settled)
    probes = {path: await process.probe(path) for path in ("/healthz", "/readyz", "/other")}
    metrics = await scrape(process)
    await process.terminate()
    assert await process.exit_code() == 0
    return SimpleNamespace(probes=probes, metrics=metrics, output=process.output)


@pytest.fixture(scope="module")
def seen(real_redis):
    async def converse():
        async with Fleet(app, SCRIPT, redis_url=real_redis.url, coordinators=0, tool_workers=0) as running:
            with Processes(f"{__name__}:app", running.settings, running.api.url) as processes:
                coordinator, tools = await asyncio.gather(processes.coordinator(), processes.tool_worker())
                turn = await running.client.send("a", PRIVATE, conversation="c7", context={"customer": PRIVATE})
                assert ((await turn.result()).status, running.api.rejected) == ("completed", [])
                return SimpleNamespace(
                    turn=turn.id,
                    coordinator=await look_at(coordinator, "turns_total", status="completed"),
                    tools=await look_at(tools, "tool_duration_seconds_count", tool="crash"),
                )

    return asyncio.run(converse())


def test_both_roles_answer_their_probes(seen):
    assert seen.coordinator.probes == seen.tools.probes == {"/healthz": 200, "/readyz": 200, "/other": 404}


def test_the_coordinator_counts_turns_model_calls_and_tokens(seen):
    metrics = seen.coordinator.metrics

    assert values(metrics, "turns_total", agent="a", status="completed") == [1]
    assert values(metrics, "model_duration_seconds_count", model=MODEL, outcome="ok") == [2]
    assert values(metrics, "model_first_token_seconds_count", model=MODEL) == [2]
    assert values(metrics, "tokens_total", model=MODEL, kind="input") == [300]
    assert values(metrics, "tokens_total", model=MODEL, kind="output") == [30]


@pytest.mark.parametrize("histogram", ["tool_duration_seconds", "tool_queue_wait_seconds"])
def test_the_tool_worker_times_calls_by_tool_and_outcome(seen, histogram):
    assert values(seen.tools.metrics, f"{histogram}_count", tool="echo", outcome="ok") == [1]
    assert values(seen.tools.metrics, f"{histogram}_count", tool="crash", outcome="error") == [1]


def test_each_role_reports_the_backlog_of_its_stream(seen):
    assert values(seen.coordinator.metrics, "backlog", stream="turns")
    assert values(seen.tools.metrics, "backlog", stream="calls:default")


def test_no_label_comes_from_a_caller_or_the_model(seen):
    labels = {value for sample in seen.coordinator.metrics + seen.tools.metrics for value in sample.labels.values()}

    assert not [label for label in labels if label in (PRIVATE, "made_up", seen.turn) or label.endswith("c7")]


def test_logs_are_json_lines_with_ids_and_without_content(seen):
    output = seen.coordinator.output + seen.tools.output
    lines = {line["message"]: line for line in map(json.loads, output.splitlines())}

    assert all({"time", "level"} <= line.keys() for line in lines.values())
    ended, raised = lines["turn ended"], lines["a tool raised"]
    assert (ended["conversation"], ended["turn"], ended["status"]) == ("default:c7", seen.turn, "completed")
    assert (raised["conversation"], raised["tool"], raised["error"]) == ("default:c7", "crash", "RuntimeError")
    assert PRIVATE not in output
