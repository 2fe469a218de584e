import pytest

from tests.model.support import SHORT_LEASE, app, endless, listen, look, looking, quick, replace_coordinator
from tests.support.fleet import ask, until
from turnfleet.testing import Call, Reply, ScriptedAPI, Thinking

SYSTEM = "Be thorough. " * 400


def read(request):
    return request.usage["cache_read_input_tokens"]


def size(request):
    return read(request) + request.usage["cache_creation_input_tokens"] + request.usage["input_tokens"]


@pytest.mark.parametrize("killed", [False, True], ids=["on one coordinator", "across a takeover"])
async def test_a_turn_of_fifty_steps_reads_95_percent_of_its_input_from_the_cache(fleet, killed, record_property):
    def script(request):
        if killed and running.api.served == 26:
            return endless()
        return looking(Thinking("Hm."), "One more.", tokens=200) if request.step < 49 else "Done."

    running = await fleet(app(look, system=SYSTEM), script, **SHORT_LEASE if killed else {})
    turn = await running.client.send("a", "Research this.")
    if killed:
        await until(lambda: running.api.served >= 26)
        await running.kill(running.coordinators[0])
        await running.add_coordinator()

    result = await turn.result()

    record_property("cached_share", share := result.usage.cache_read_input_tokens / result.usage.prompt_tokens)
    assert (result.status, result.steps) == ("completed", 50)
    assert share >= 0.95


async def test_a_reply_with_many_interleaved_blocks_does_not_put_the_cache_out_of_reach(fleet):
    many = Reply(*[part for n in range(30) for part in (Thinking("Hm."), f"Number {n}.", Call("look"))])
    running = await fleet(app(look, system=SYSTEM), [looking(tokens=500), many, many, "Done.", "Again."])

    await ask(running)
    await ask(running)

    requests = running.api.requests
    assert list(map(read, requests[1:])) == list(map(size, requests[:-1]))


async def test_conversations_of_one_agent_share_the_cache_of_its_prompt(fleet):
    running = await fleet(app(look, system=SYSTEM), lambda _: "Hi.")

    await ask(running, "One thing", conversation="c1")
    result = await ask(running, "Another", conversation="c2")

    assert result.usage.cache_read_input_tokens > len(SYSTEM) / 4


async def test_the_order_of_tools_in_the_code_does_not_matter(fleet, bench):
    write = bench.tool("write")
    running = await fleet(app(look, write, system=SYSTEM), lambda _: "Hi.")
    await ask(running)

    await replace_coordinator(running, app(write, look, system=SYSTEM))
    await ask(running)

    assert read(running.api.requests[1]) == size(running.api.requests[0])


@pytest.mark.parametrize(("ttl", "hits"), [("5m", [True, False]), ("1h", [True, True]), (None, [False, False])])
async def test_the_cache_lasts_as_long_as_asked(fleet, ttl, hits):
    now = 0
    api = ScriptedAPI(lambda _: "Hi.", clock=lambda: now)
    running = await fleet(app(system=SYSTEM, options=quick(cache_ttl=ttl)), api)

    for minutes in (0, 4, 30):
        now = 60 * minutes
        await ask(running)

    assert [read(request) > 0 for request in api.requests[1:]] == hits


async def test_a_callers_own_breakpoints_do_not_add_to_ours(fleet):
    running = await fleet(app(look, system=SYSTEM), ["Hi."])

    heard = await listen(running, [{"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}] * 5)

    assert heard.result.status == "completed"
    assert running.api.requests[0].raw.count(b"cache_control") == 2
