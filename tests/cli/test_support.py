"""The example agent, apart from the story that the demo tells with it."""

import threading

import pytest

from turnfleet import Allow, ToolCall, ToolContext, ToolError
from turnfleet.demo import shop, support
from turnfleet.testing import Call, Reply

ADA = {"customer": "ada"}


@pytest.fixture(autouse=True)
def books(monkeypatch, tmp_path):
    monkeypatch.setenv(shop.BOOKS_VARIABLE, str(tmp_path / "books"))
    monkeypatch.setattr(shop, "_LOOKUP_SECONDS", 0)
    monkeypatch.setattr(shop, "_BANK_SECONDS", 0)
    return tmp_path / "books"


def refunded_to_ada():
    with shop.books() as books:
        return books.refunded_to("ada")


def refunds(**cents_by_order):
    return Reply(*(Call("refund", {"order_id": id, "cents": cents}) for id, cents in cents_by_order.items()))


async def first(turn, type):
    return await anext(event async for event in turn.events() if event.type in (type, "result"))


@pytest.mark.parametrize("tool", support.support.tools, ids=lambda tool: tool.name)
@pytest.mark.parametrize(("context", "words"), [(ADA, "no order B42"), ({}, "signed in")])
def test_no_tool_touches_another_customers_order(books, tool, context, words):
    rest = {"refund": [100], "notify_warehouse": ["Send it to Ada."]}.get(tool.name, [])
    with pytest.raises(ToolError, match=words):
        tool(ToolContext(context), "B42", *rest)
    assert not books.exists()


def test_a_repeated_refund_pays_once_and_no_refund_exceeds_the_price():
    ctx = ToolContext(ADA)
    assert [support.refund(ctx, "A17", 3000) for _ in range(2)] == ["Refunded $30.00."] * 2
    with pytest.raises(ToolError, match="Only 1200 cents"):
        support.refund(ToolContext(ADA), "A17", 3000)
    assert refunded_to_ada() == 3000


async def test_the_second_refund_of_a_reply_needs_a_supervisor_if_both_exceed_the_limit(fleet):
    client = (await fleet(support.app, [refunds(A17=4200, A18=801), "Done."])).client
    turn = await client.send("support", "Refund both.", context=ADA)
    request = await first(turn, "approval_requested")
    assert (request.input["order_id"], refunded_to_ada()) == ("A18", 4200)

    await client.approve(turn.conversation, request.call_id)
    assert ((await turn.result()).status, refunded_to_ada()) == ("completed", 5001)


async def test_the_limit_is_a_customers_over_all_conversations(fleet):
    script = [refunds(A17=4200, A18=800), "Done.", refunds(B42=5000), "Done.", refunds(A18=1), "Sorry."]
    client = (await fleet(support.app, script)).client
    for customer in "ada", "ben":
        turn = await client.send("support", "Refund.", context={"customer": customer})
        assert (await first(turn, "approval_requested")).type == "result"

    turn = await client.send("support", "One cent more.", context=ADA)
    await client.deny(turn.conversation, (await first(turn, "approval_requested")).call_id)
    assert (len((await turn.result()).denials), refunded_to_ada()) == (1, 5000)


def test_two_conversations_cannot_both_use_the_same_allowance():
    calls = [ToolCall(id, "refund", {"order_id": id, "cents": n}, False) for id, n in [("A17", 4200), ("A18", 1800)]]
    assert [support.refund_policy(ToolContext(ADA), call) for call in calls] == [Allow(), Allow()]
    support.refund(ToolContext(ADA, call_id="A17"), **calls[0].input)
    with pytest.raises(ToolError, match="needs a supervisor"):
        support.refund(ToolContext(ADA, call_id="A18"), **calls[1].input)
    assert refunded_to_ada() == 4200


async def test_a_cancel_lets_a_refund_finish(fleet, monkeypatch):
    bank_answers = threading.Event()
    monkeypatch.setattr(shop, "wait_for_bank", lambda: bank_answers.wait(60))
    turn = await (await fleet(support.app, [refunds(A17=100, A18=100)])).client.send("support", "Go.", context=ADA)
    await first(turn, "tool_progress")
    await turn.cancel()
    bank_answers.set()

    outcomes = sorted([event.outcome async for event in turn.events() if event.type == "tool_result"])
    assert (outcomes, refunded_to_ada()) == (["not_run", "ok"], 100)
    assert ((await turn.result()).status, (await turn.result()).unknown_calls) == ("cancelled", ())


def test_the_idle_timeout_is_the_three_minutes_that_the_demo_speaks_of():
    assert support.support.limits.idle_timeout == 3 * 60
