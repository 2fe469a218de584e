from tests.support.fleet import app, ask, first
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Reply


@tool(read_only=True)
async def read(ctx: ToolContext, path: str, key_bytes: int = 0) -> str:
    ctx.keep_in_view(path + "k" * key_bytes, f"kept text of {path}")
    return "filler " * 500


def model(*calls, input_tokens=100):
    steps = iter([Reply(*calls), Reply("done", usage={"input_tokens": input_tokens}), "again"])
    return lambda request: "A summary." if request.purpose == "summary" else next(steps)


async def test_the_five_latest_texts_come_back_after_a_compaction_under_keys_that_are_cut(fleet):
    calls = [Call("read", {"path": f"f{number}", "key_bytes": 100_000 * (number == 5)}) for number in range(6)]
    running = await fleet(app(read), model(*calls, input_tokens=190_000))
    await ask(running)

    turn = await running.client.send("a", "go on", conversation="c")
    await first(turn, "compacted")
    await turn.result()

    sent = running.api.requests[-1].raw.decode()
    assert sum(f"kept text of f{number}" in sent for number in range(6)) == 5
    assert "k" * 2000 not in sent
    assert running.api.rejected == []
