"""Attachments, hidden messages and a starting history."""

import asyncio

import pytest

from tests.composition.support import Crash, extends, seen
from tests.support.fleet import all_events, app, ask, first, take_until
from tests.tools.images import png
from turnfleet import Attachment, Conflict, InvalidRequest

PDF = b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\nendobj\ntrailer\n<< /Root 1 0 R >>\nstartxref\n9\n%%EOF\n"
ATTACHMENTS = [Attachment(png()), Attachment(PDF, "receipt.pdf"), Attachment("pasted words")]


def use(id):
    return {"type": "tool_use", "id": id, "name": "find", "input": {"order": id}}


def result(id):
    return {"type": "tool_result", "tool_use_id": id, "content": f"{id} is lost"}


HISTORY = [
    {"role": "user", "content": "Where are my orders?"},
    {"role": "assistant", "content": [use("A"), use("B")]},
    {"role": "user", "content": [result("B"), result("A"), {"type": "text", "text": "Hurry."}]},
    {"role": "assistant", "content": "Both are lost."},
]


def kinds(content):
    return [block["type"] for block in content]


async def test_the_model_and_the_listeners_get_the_attachments_before_the_text(fleet):
    running = await fleet(app(), ["Seen."])
    turn = await running.client.send("a", "Look.", attachments=ATTACHMENTS)
    started, *_ = await all_events(turn)

    sent = running.api.requests[0].messages[0]["content"]
    assert kinds(sent) == kinds(started.input.content) == ["image", "document", "document", "text"]
    assert (sent[1]["title"], sent[2]["source"]["data"], started.input.text) == ("receipt.pdf", "pasted words", "Look.")


async def test_an_attachment_needs_no_text(fleet):
    running = await fleet(app(), ["Seen."])
    assert (await ask(running, "", attachments=[Attachment(png())])).text == "Seen."


async def test_only_the_model_sees_a_hidden_message(fleet):
    running = await fleet(app(), ["Hello."])
    turn = await running.client.send("a", "hi", conversation="c", hidden=["A gold customer."])
    events = await all_events(turn)

    assert "A gold customer." in seen(running.api.requests[0])
    assert "gold" not in repr([events, await running.client.messages("c")])


async def test_a_starting_history_reaches_the_model_and_the_transcript(fleet):
    running = await fleet(app(), ["Sorry."])
    await ask(running, "And now?", history=HISTORY)

    messages = running.api.requests[0].messages
    assert {block["tool_use_id"]: block["content"][0]["text"] for block in messages[2]["content"]} == {
        "A": "A is lost",
        "B": "B is lost",
    }
    texts, page = [], None
    while page is None or page.more:
        page = await running.client.messages("c", after=page and page.cursor, limit=2)
        texts += [message.text for message in page.messages]
    assert texts == ["Where are my orders?", "", "", "Hurry.", "Both are lost.", "And now?", "Sorry."]


async def test_only_a_new_conversation_takes_a_history_and_a_repeat_is_harmless(fleet):
    running = await fleet(app(), ["Sorry."])
    results = [await ask(running, history=HISTORY, idempotency_key="m1") for _ in range(2)]
    assert results[0] == results[1]
    with pytest.raises(Conflict):
        await ask(running, history=HISTORY)


async def test_what_the_api_cannot_take_is_refused_at_send_and_nothing_is_stored(fleet):
    running = await fleet(app())
    for cause, options in {
        "not a JPEG": {"attachments": [Attachment(b"PK\x03\x04\0\xff")]},
        "cut off": {"attachments": [Attachment(PDF[:30])]},
        "must begin with a user message": {"history": HISTORY[3:]},
        r"history\[1\]": {"history": HISTORY[:2]},
        "list of texts": {"hidden": "secret"},
    }.items():
        with pytest.raises(InvalidRequest, match=cause):
            await ask(running, **options)
    assert not await running.client.delete("c")


async def test_the_whole_input_survives_a_takeover(fleet):
    crash = Crash(lambda request: "Seen.")
    running = await fleet(app(), crash)
    turn = await running.client.send("a", "Look.", attachments=ATTACHMENTS, hidden=["Be brief."], history=HISTORY)
    await crash.happen(running)

    assert (await turn.result()).text == "Seen."
    again = running.api.requests[-1]
    assert extends(again, crash.lost[0]) and extends(crash.lost[0], again)
    assert all(seen(again).count(part) == 1 for part in ("pasted words", "Be brief.", "Both are lost."))


async def test_a_follower_sees_each_input_before_its_reply(fleet):
    running = await fleet(app(), ["One.", "Two."])
    turns = [await running.client.send("a", text, conversation="c") for text in ("first", "second")]
    await asyncio.gather(*(first(turn, "result") for turn in turns))

    events = await take_until(
        running.client.follow("c"), lambda each: each.type == "result" and each.turn == turns[1].id
    )
    said = [each.input if each.type == "turn_started" else getattr(each, "message", None) for each in events]
    assert [each.text for each in said if hasattr(each, "text")] == ["first", "One.", "second", "Two."]
