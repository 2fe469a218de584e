import pytest

from tests.model.support import app, cut_off, goes_on, listen, look, looking
from tests.support.fleet import MODEL, call
from turnfleet.testing import Call, ModelSpec, ScriptedAPI, Thinking, Unclosed


def limits(running):
    return [request.body["max_tokens"] for request in running.api.requests]


async def test_a_reply_that_needs_more_room_starts_again_with_a_raised_limit_for_that_turn(fleet):
    running = await fleet(app(), [cut_off("Too sho"), "Long enough."])

    heard = await listen(running)
    await goes_on(running)

    assert (heard.result.text, heard.text) == ("Long enough.",) * 2
    assert (heard.codes, heard.discards) == (["raise_max_tokens"], 1)
    assert limits(running) == [16_000, 64_000, 16_000]


async def test_then_hidden_messages_have_it_go_on_and_the_result_holds_the_whole_answer(fleet):
    running = await fleet(app(), [cut_off("x"), cut_off("One, tw"), cut_off("o, thr"), "ee."])

    heard = await listen(running, "Count")

    assert (heard.result.status, heard.result.text, heard.text) == ("completed", *["One, two, three."] * 2)
    assert "Do not apologise" in running.api.requests[-1].prompt
    assert [each.text for each in (await running.client.messages("c")).messages if each.role == "user"] == ["Count"]


async def test_an_answer_that_is_still_cut_off_after_three_continuations_reaches_its_limit(fleet):
    running = await fleet(app(), [cut_off(text) for text in "xabcd"])

    heard = await listen(running)

    assert (heard.ending, heard.result.text) == (("limit_reached", "max_tokens"), "abcd")
    await goes_on(running)


async def test_the_continuations_are_counted_for_each_answer(fleet):
    three = [cut_off("a")] * 3
    running = await fleet(app(look, max_tokens=100), [*three, looking("b"), *three, "c"])

    result = (await listen(running)).result

    assert (result.status, result.text) == ("completed", "aaac")


async def test_a_limit_that_the_user_set_is_never_raised(fleet):
    running = await fleet(app(max_tokens=100), [cut_off("One, tw"), "o."])

    heard = await listen(running)

    assert (heard.result.text, heard.discards, limits(running)) == ("One, two.", 0, [100, 100])


@pytest.mark.parametrize(("maximum", "expected"), [(32_000, [16_000, 32_000]), (8_000, [8_000, 8_000])])
async def test_the_limit_comes_down_to_the_maximum_that_the_model_names(fleet, maximum, expected):
    api = ScriptedAPI([cut_off("a"), "b"], models={MODEL: ModelSpec(max_tokens=maximum)})
    running = await fleet(app(), api, rejections=1)

    assert ((await listen(running)).result.status, limits(running)) == ("completed", expected)


async def test_a_limit_that_the_user_set_above_the_maximum_fails_the_turn(fleet):
    result = (await listen(await fleet(app(max_tokens=500_000), rejections=1))).result

    assert result.status == "failed" and "500000 > 128000" in result.reason


@pytest.mark.parametrize(
    "last",
    [Unclosed(Call("write", '{"label":"b')), Call("write", '{"label":"b'), call("write", "b")],
    ids=["left open", "closed on broken JSON", "closed on whole JSON"],
)
async def test_the_writes_of_a_cut_off_reply_never_run_and_the_model_is_told_why(fleet, bench, last):
    running = await fleet(app(bench.tool("write"), max_tokens=100), [cut_off(call("write", "a"), last), "Sorry."])

    assert (await listen(running)).result.status == "completed"

    told = running.api.requests[1].results
    assert [each.is_error and each.text.startswith("Did not run") and "cut off" in each.text for each in told] == [1, 1]
    assert bench.trace == []


async def test_a_model_whose_calls_are_always_cut_off_is_stopped(fleet, bench):
    script = [cut_off(Unclosed(Call("read", '{"label":"a"')))] * 5
    running = await fleet(app(bench.tool("read", read_only=True)), script)

    assert ((await listen(running)).ending, running.api.served) == (("limit_reached", "max_tokens"), 5)
    assert bench.trace == []
    await goes_on(running)


async def test_a_reply_that_is_cut_off_while_it_thinks_goes_on(fleet):
    running = await fleet(app(max_tokens=100), [cut_off(Unclosed(Thinking("Let me th"))), "Done."])

    assert (await listen(running)).result.text == "Done."


async def test_a_turn_that_ends_before_it_could_continue_does_not_tell_the_next_to_continue(fleet):
    running = await fleet(app(max_tokens=100, max_steps=1), [cut_off("One, tw")])

    assert (await listen(running)).ending == ("limit_reached", "max_steps")
    assert b"Go on from" not in (await goes_on(running)).raw
