"""From the model's call to the server and back, through Redis."""

import json

from tests.mcp_servers.support import answered, calling, offered, plain
from tests.support.fleet import all_events, app, first, outcomes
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
