import base64

from tests.model.support import app, block_types, goes_on, listen, look, looking, quick, replace_coordinator
from tests.support.fleet import ask
from tests.tools.images import png
from turnfleet import Image, tool
from turnfleet.testing import Call, Fault, Reply, Thinking

FORGED = {"type": "thinking", "thinking": "Hm.", "signature": "forged"}


def rejecting(poison, answer, message="messages.{}.content.0: Could not process this"):
    """A script that, like the API, rejects every request that holds the poison."""

    def script(request):
        at = [index for index, each in enumerate(request.messages) if poison in str(each)]
        return Fault(400, message=message.format(at[0])) if at else answer(request)

    return script


def image(width=1):
    data = base64.b64encode(png(width)).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


async def test_a_rejected_input_fails_its_turn_and_no_later_one(fleet):
    running = await fleet(app(), rejecting("poison", lambda _: "Fine."))
    await ask(running, "Earlier")

    result = await ask(running, "Some poison")
    await replace_coordinator(running)

    assert result.status == "failed" and "Could not process this" in result.reason
    request = await goes_on(running)
    assert request.first_prompt == "Earlier" and b"poison" not in request.raw


async def test_a_rejected_result_is_set_aside_and_the_turn_goes_on(fleet):
    script = rejecting("factfact", lambda request: "Done." if request.results else looking(Thinking("Hm."), tokens=2))
    running = await fleet(app(look), script)

    heard = await listen(running)

    assert (heard.result.status, heard.codes) == ("completed", ["set_aside"])
    assert "succeeded" in running.api.requests[-1].results[0].text
    await goes_on(running)


async def test_a_reply_that_the_api_will_not_take_back_is_set_aside_but_its_write_is_remembered(fleet, bench):
    replies = iter([Reply({"type": "poison"}, Call("write", {"label": "w"})), "Done."])
    running = await fleet(app(bench.tool("write")), rejecting("poison", lambda _: next(replies)))

    assert (await listen(running)).result.text == "Done."
    assert 'write({"label":"w"}) succeeded' in running.api.requests[-1].prompt
    assert bench.trace == ["+w", "-w"]


async def test_an_old_image_that_has_become_too_large_among_many_is_set_aside(fleet):
    running = await fleet(app(), lambda _: "Nice.", rejections=1)
    await ask(running, [image(width=2001)])

    heard = await listen(running, [image()] * 20)

    assert (heard.result.status, heard.codes) == ("completed", ["context", "set_aside"])
    assert block_types(running.api.requests[-1]).count("image") == 20


async def test_an_image_for_a_text_model_is_set_aside_though_the_server_calls_it_its_own_fault(fleet):
    @tool(read_only=True)
    async def screenshot() -> Image:
        return Image(png())

    unsupported = Fault(500, type="server_error", message="image input is not supported")
    running = await fleet(app(screenshot), [Reply(Call("screenshot")), unsupported, "Done."])

    heard = await listen(running)

    assert (heard.result.status, heard.codes) == ("completed", ["set_aside"])
    assert b"image/png" not in running.api.requests[-1].raw


async def test_a_rejected_option_fails_the_turn_and_costs_no_content(fleet):
    running = await fleet(app(options=quick(extra={"temperature": 0})), rejections=1)

    result = await ask(running, "My question")
    await replace_coordinator(running, app())

    assert result.status == "failed" and "temperature" in result.reason
    assert (await goes_on(running)).first_prompt == "My question"


async def test_a_server_that_rejects_everything_is_not_asked_for_ever(fleet):
    running = await fleet(app(look), [looking(), *[Fault(400, message="messages.2: no")] * 30])

    assert (await listen(running)).result.status == "failed"
    assert running.api.served <= 5
    await goes_on(running)


async def test_thinking_with_a_bad_signature_is_stripped_for_good(fleet):
    running = await fleet(app(), [Reply(FORGED, "First."), "Second."], rejections=1)
    await ask(running)

    heard = await listen(running)
    await replace_coordinator(running)

    assert (heard.result.status, heard.result.text) == ("completed", "Second.")
    assert "thinking" not in block_types(await goes_on(running))


async def test_in_a_tool_round_the_api_is_first_asked_to_drop_the_thinking_itself(fleet):
    unbound = Fault(400, message="messages.1.content.0: Invalid `signature` in `thinking` block. It is bound to ...")
    running = await fleet(app(look), [looking(Thinking("Hm.")), unbound, "Done."])

    assert (await listen(running)).result.text == "Done."

    request = running.api.requests[-1]
    assert request.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert "thinking" in block_types(request)
    await goes_on(running)


async def test_and_if_that_does_not_help_the_thinking_is_stripped(fleet):
    running = await fleet(app(look), [looking(FORGED), "Done."], rejections=2)

    assert (await listen(running)).result.text == "Done."
    assert "thinking" not in block_types(await goes_on(running))


async def test_a_complaint_about_signatures_that_never_ends_fails_the_turn(fleet):
    running = await fleet(app(look), [looking(Thinking("Hm.")), *[Fault(400, message="Invalid `signature`")] * 9])

    assert ((await listen(running)).result.status, running.api.served) == ("failed", 4)
    await goes_on(running)
