from tests.model.support import HAIKU, OPUS, app, goes_on, listen, look, looking, quick
from tests.support.fleet import MODEL
from turnfleet.testing import Fault, Reply, Thinking

OVERLOADS = [Fault(529), Reply("Half", Fault(529)), Fault(529)]


def models(running):
    return [request.model for request in running.api.requests]


async def test_three_overloads_move_the_rest_of_the_turn_to_the_fallback_and_the_next_turn_tries_the_primary(fleet):
    script = [looking(Thinking("Mine.")), *OVERLOADS, looking(Thinking("Theirs.")), Reply(Thinking("So."), "Done.")]
    running = await fleet(app(look, fallback_model=HAIKU), script)

    heard = await listen(running)
    await goes_on(running)

    assert (heard.result.status, heard.text, heard.codes) == ("completed", "Done.", ["retry", "retry", "fallback"])
    assert models(running) == [MODEL] * 4 + [HAIKU] * 2 + [MODEL]


async def test_other_faults_and_overloads_that_are_apart_do_not_move_the_turn(fleet):
    script = [*[Fault(500)] * 3, *OVERLOADS[:2], looking(), *OVERLOADS[:2], "Done."]
    running = await fleet(app(look, fallback_model=HAIKU), script)

    assert (await listen(running)).result.status == "completed"
    assert set(models(running)) == {MODEL}


async def test_the_fallback_is_tried_before_giving_up_and_has_retries_of_its_own(fleet):
    running = await fleet(app(fallback_model=HAIKU, options=quick(max_retries=1)), lambda _: Fault(529))

    heard = await listen(running)

    assert heard.ending == ("failed", "overloaded_error: Overloaded")
    assert models(running) == [MODEL, MODEL, HAIKU, HAIKU]


async def test_fast_mode_is_not_passed_on_to_the_fallback(fleet):
    running = await fleet(app(model=OPUS, fallback_model=MODEL, options=quick(fast=True)), [*OVERLOADS, "Done."])

    assert (await listen(running)).result.status == "completed"
    assert [request.body.get("speed") for request in running.api.requests] == ["fast"] * 3 + [None]
