import anthropic
import pytest

from turnfleet.testing.api import Call, Rejected, Reply, Thinking, check_request, sign

from .builders import HAIKU, MODEL, assistant, body, call, create, result, text, tool, user

BETA = "thinking-binding-controls-2026-08-01"
DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
REFERENCE = {"type": "tool_reference", "tool_name": "found"}


def conversation():
    """Three rounds; messages 1, 3 and 5 open with thinking."""
    request = body(system="Be brief.", tools=[tool(), tool("found", defer_loading=True)])
    for id in "abc":
        thinking = {"type": "thinking", "thinking": id, "signature": sign(request, [], id)}
        answer = result(id, content=[REFERENCE] if id == "b" else "done")
        request["messages"] += [assistant(thinking, call(id, input={"x": 1, "y": 2})), user(answer)]
    return request


def blocks(request, index):
    return request["messages"][index]["content"]


def strip(*indexes):
    return lambda request: [blocks(request, index).pop(0) for index in indexes]


def drop_first_round(request):
    del request["messages"][1:3]


BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation"
EDITS = {
    "system": (lambda r: r.update(system="Be long."), f"messages.1.content.0: {BOUND}"),
    "added tool": (lambda r: r["tools"].append(tool("more")), f"messages.1.content.0: {BOUND}"),
    "referenced tool": (lambda r: r["tools"][1].update(description="x"), f"messages.5.content.0: {BOUND}"),
    "changed result": (lambda r: blocks(r, 2)[0].update(content="cleared"), f"messages.3.content.0: {BOUND}"),
    "inserted text": (lambda r: blocks(r, 4).append(text("also")), f"messages.5.content.0: {BOUND}"),
    "moved thinking": (lambda r: blocks(r, 5).reverse(), f"messages.5.content.1: {BOUND}"),
    "dropped round": (drop_first_round, f"messages.1.content.0: {BOUND}"),
    "gap": (strip(3), f"messages.5.content.0: {BOUND}"),
    "altered latest": (lambda r: blocks(r, 5)[0].update(thinking="x"), "latest assistant message cannot be modified"),
    "altered earlier": (lambda r: blocks(r, 1)[0].update(thinking="x"), "messages.1.content.0: Invalid `signature`"),
    "unsigned": (lambda r: blocks(r, 5)[0].update(signature=""), "messages.5.content.0: Invalid `signature`"),
}
NOT_EDITS = {
    "other parameters": lambda r: r.update(max_tokens=5, tool_choice={"type": "none"}),
    "key order": lambda r: blocks(r, 1)[1].update(input={"y": 2, "x": 1}),
    "null fields": lambda r: blocks(r, 1)[1].update(caller=None),
    "strings for blocks": lambda r: (r.update(system=[text("Be brief.")]), r["messages"][0].update(content="hi")),
    "cache_control": lambda r: blocks(r, 2)[0].update(content=[text("done", cache_control={"type": "ephemeral"})]),
    "unreferenced deferred tool": lambda r: r["tools"].append(tool("more", defer_loading=True)),
    "later content": lambda r: blocks(r, 6).append(text("also")),
    "without the oldest": strip(1),
    "without the newest": strip(5),
    "without all": strip(1, 3, 5),
}


@pytest.mark.parametrize("case", EDITS)
def test_an_edit_breaks_the_binding(case):
    edit, reason = EDITS[case]
    request = conversation()
    edit(request)
    with pytest.raises(Rejected, match=reason):
        check_request(request)


@pytest.mark.parametrize("case", NOT_EDITS)
async def test_other_changes_keep_it(serve, case):
    _, client = await serve()
    request = conversation()
    NOT_EDITS[case](request)
    assert (await create(client, request, BETA))["input_transformations"] == []


async def test_what_the_sdk_streamed_can_be_sent_back(serve):
    api, client = await serve([Reply(Thinking("one"), "Hm.", Thinking(""), Call("look", {"x": 1}, "a")), "ok"])
    async with client.messages.stream(**body()) as stream:
        reply = await stream.get_final_message()
    await client.messages.create(**body(user("hi"), {"role": "assistant", "content": reply.content}, user(result())))
    sent = api.requests[1].messages[1]["content"]
    assert sent[2]["signature"] == sign(body(), sent[:2], "")


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"system": "New.", "thinking": DROP}, "prefix_binding_mismatch"), ({"model": HAIKU}, "model_binding_mismatch")],
)
async def test_dropped_blocks_are_reported_and_later_thinking_holds(serve, change, reason):
    _, client = await serve(lambda request: Reply(Thinking("anew"), "ok"))
    request = conversation() | change
    dropped = [{"type": "thinking_dropped", "path": f"messages.{i}.content.0", "reason": reason} for i in (1, 3, 5)]
    for _ in range(2):
        reply = await create(client, request, BETA)
        assert reply["input_transformations"] == dropped
        request["messages"] += [assistant(*reply["content"]), user("more")]


async def test_drop_block_is_needed_on_every_later_request(serve):
    _, client = await serve()
    request = conversation() | {"system": "New."}
    await create(client, request | {"thinking": DROP}, BETA)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        await create(client, request, BETA)


async def test_a_conversation_can_switch_models_back_and_forth(serve):
    api, client = await serve(lambda request: Reply(Thinking("x" * 4000), "ok"))
    messages = [user("hi")]
    for model in (MODEL, HAIKU, MODEL, HAIKU):
        reply = await create(client, body(*messages, model=model))
        assert "input_transformations" not in reply
        messages += [assistant(*reply["content"]), user("more")]
    assert [request.usage["input_tokens"] // 1000 for request in api.requests] == [0, 0, 1, 1]
