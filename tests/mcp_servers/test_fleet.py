"""From the model's call to the server and back, through Redis."""

import json

import pytest

from tests.mcp_servers.support import answered, calling, is_running, offered, plain
from tests.support.fleet import all_events, app, ask, first, outcomes, until
from turnfleet.testing import Call, Reply
from turnfleet_tools.mcp import McpServer


async def test_a_question_is_answered_by_the_caller_while_another_server_is_dead(fleet):
    running = await fleet(app(plain(), McpServer("dead", command="false")), calling("s__ask"), lease_seconds=1)
    await offered(running, "s__ask")

    turn = await running.client.send("a", "go", conversation="c")
    question = await answered(running, turn, {"colour": "red"})

    assert question.message == "Which colour?"
    assert json.loads((await turn.result()).text) == {"action": "accept", "content": {"colour": "red"}}
    assert running.api.rejected == []


async def test_a_crash_fails_a_read_but_leaves_a_write_unknown(fleet):
    calls = [Call(f"s__{name}", id=f"toolu_{name}") for name in ("crash_reading", "crash", "put")]
    running = await fleet(
        app(plain(trusted=True)), lambda r: Reply(*calls) if (r.prompt, r.step) == ("go", 0) else "ok"
    )
    await offered(running, "s__crash")

    turn = await running.client.send("a", "go", conversation="c")

    assert outcomes(await all_events(turn)) == {"crash_reading": "error", "crash": "unknown", "put": "not_run"}
    assert len((await turn.result()).unknown_calls) == 1


async def test_cancelling_a_turn_withdraws_its_question(fleet):
    running = await fleet(app(plain()), calling("s__ask"))
    await offered(running, "s__ask")
    turn = await running.client.send("a", "go", conversation="c")
    await first(turn, "input_requested")

    await running.client.cancel("c")

    assert (await turn.result()).status == "cancelled"


@pytest.mark.parametrize("manner", ["obliging", "stubborn"])
async def test_a_drained_worker_leaves_neither_its_server_nor_what_that_started(fleet, manner, monkeypatch):
    monkeypatch.setattr("turnfleet_tools.mcp.stdio._GRACE_SECONDS", 0.1)
    running = await fleet(app(plain(args=[manner])), calling("s__spawn"))
    await offered(running, "s__spawn")
    server, helper = json.loads((await ask(running, "go")).text)

    await running.drain(running.tool_workers[0])

    assert not is_running(server)
    await until(lambda: not is_running(helper))
