import asyncio
import base64
import enum
import threading
import time
from dataclasses import dataclass
from typing import Literal, TypedDict

import msgspec
import pydantic

from tests.support.fleet import all_events, app, ask, call, first, outcomes, until
from tests.tools.images import png
from turnfleet import Image, ToolContext, ToolError, tool
from turnfleet.testing import Call, Reply


async def results_of(fleet, tools, *calls):
    """What the model is told of these calls. The turn must go on."""
    running = await fleet(app(*tools), [Reply(*calls), "Done."])
    assert (await ask(running)).text == "Done."
    return running.api.requests[1].results


class Size(enum.Enum):
    LARGE = "large"


class Parcel(msgspec.Struct):
    size: Size


@dataclass
class Address:
    city: str


class Contact(TypedDict):
    phone: str


class Payment(pydantic.BaseModel):
    cents: int


async def test_arguments_arrive_as_their_types_and_results_leave_as_json(fleet):
    received = []

    @tool
    async def ship(
        parcel: Parcel, to: Address, contact: Contact, paid: Payment, by: Literal["air", "sea"], note: str | None = None
    ) -> dict:
        received.extend([parcel, to, contact, paid, by, note])
        return {"parcel": parcel, "to": to, "paid": paid}

    echoed = {"parcel": {"size": "large"}, "to": {"city": "Oslo"}, "paid": {"cents": 5}}

    [result] = await results_of(fleet, [ship], Call("ship", {**echoed, "contact": {"phone": "1"}, "by": "sea"}))

    assert received == [Parcel(Size.LARGE), Address("Oslo"), {"phone": "1"}, Payment(cents=5), "sea", None]
    assert msgspec.json.decode(result.text) == echoed


async def test_an_image_reaches_the_model_as_an_image(fleet):
    @tool
    def photo() -> list:
        return ["The parcel:", Image(png())]

    [result] = await results_of(fleet, [photo], Call("photo"))

    text, image = result.content
    assert (text["text"], image["source"]["media_type"]) == ("The parcel:", "image/png")
    assert base64.b64decode(image["source"]["data"]) == png()


async def test_whatever_a_tool_returns_the_model_gets_a_clear_result(fleet):
    cases = [
        (None, "(no output)", False),
        (" \n", "(no output)", False),
        ("a\0b", "a␀b", False),
        ("a\ud83db", r"a\ud83db", False),
        ({"key\0": "\udc00"}, "key␀", False),
        (object(), "cannot be encoded", True),
        (b"\xff", "not UTF-8", True),
        (Image(b"no picture"), "not a JPEG", False),
    ]

    @tool(read_only=True)
    async def give(case: int) -> object:
        return cases[case][0]

    results = await results_of(fleet, [give], *(Call("give", {"case": case}) for case in range(len(cases))))

    for result, (_, words, is_error) in zip(results, cases, strict=True):
        assert words in result.text and result.is_error == is_error


async def test_whatever_a_tool_raises_ends_only_its_call(fleet):
    cases = {
        "No such order.": ToolError("No such order."),
        "KeyError: 'A17'": KeyError("A17"),
        "ValueError": ValueError(),
        "TimeoutError": TimeoutError(),
        "SystemExit: 3": SystemExit(3),
        "CancelledError": asyncio.CancelledError(),
    }

    @tool(read_only=True)
    async def in_loop(case: str) -> None:
        raise cases[case]

    @tool(read_only=True)
    def in_thread(case: str) -> None:
        raise cases[case]

    calls = [Call(name, {"case": case}) for name in ("in_loop", "in_thread") for case in cases]

    results = await results_of(fleet, [in_loop, in_thread], *calls)

    assert [(result.text, result.is_error) for result in results] == [(case, True) for case in cases] * 2


async def test_a_call_that_cannot_run_says_why_and_its_neighbours_run(fleet, bench):
    cases = [
        (Call("raed"), "there is no tool 'raed'; the tools are: read"),
        (Call("read"), "label"),
        (Call("read", {"label": 7}), "Expected `str`, got `int`"),
        (Call("read", '{"label": "a'), "not a JSON object"),
        (Call("read", "[]"), "not a JSON object"),
        (Call("read", r'{"label": "\ud83d"}'), "not a JSON object"),
    ]

    *refused, ran = await results_of(
        fleet, [bench.tool("read", read_only=True)], *(bad for bad, _ in cases), call("read", "z")
    )

    for result, (_, words) in zip(refused, cases, strict=True):
        assert result.is_error and result.text.startswith("Did not run") and words in result.text
    assert (ran.text, bench.trace) == ("z done", ["+z", "-z"])


async def test_def_tools_run_side_by_side_in_threads(fleet):
    both_here = threading.Barrier(2, timeout=20)

    @tool(read_only=True)
    def meet() -> int:
        return both_here.wait()

    results = await results_of(fleet, [meet], Call("meet"), Call("meet"))

    assert {result.text for result in results} == {"0", "1"}


async def test_a_def_tool_reports_progress_while_it_runs_and_sees_the_cancel(fleet):
    saw_cancel = threading.Event()

    @tool(read_only=True, timeout=20)
    def crawl(ctx: ToolContext) -> None:
        ctx.progress("page 1")
        while not ctx.cancelled:
            time.sleep(0.005)
        saw_cancel.set()

    running = await fleet(app(crawl), [Reply(Call("crawl", id="toolu_a"))])
    turn = await running.client.send("a", "hi")
    await first(turn, "tool_progress", name="crawl", text="page 1")

    await turn.cancel()

    await until(saw_cancel.is_set)
    assert outcomes(await all_events(turn)) == {"a": "interrupted"}


async def test_a_call_waits_for_a_worker_of_its_own_pool_and_listeners_hear_why(fleet, bench, monkeypatch):
    monkeypatch.setattr("turnfleet_worker.loop.round._DELAY_SECONDS", 0)
    render = bench.tool("render", read_only=True, pool="gpu")
    running = await fleet(bench.app(render), [Reply(call("render", "a"), call("read", "b")), "Done."], tool_workers=0)
    await running.add_tool_worker(pools=["default"])
    turn = await running.client.send("a", "hi")

    assert "'gpu'" in (await first(turn, "status", code="no_tool_worker")).message
    await bench.reached("-b")
    await running.add_tool_worker(pools=["gpu"])

    assert (await turn.result()).text == "Done."
    assert bench.trace == ["+b", "-b", "+a", "-a"]
