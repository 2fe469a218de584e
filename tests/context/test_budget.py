"""The result budget, and `read_result`."""

import asyncio
import re

from tests.context.talk import has, read, reads, reply, size, stages
from tests.support.fleet import first
from turnfleet import Compaction, tool
from turnfleet.testing import Call

LINES = "".join(f"第{number}行 🙂 line {number}\n" for number in range(400))


@tool(read_only=True)
async def lines():
    return LINES


def read_result(**arguments):
    """A reply that asks for more of the latest result that was cut."""
    return lambda request: reply(Call("read_result", {"id": last_id(request), **arguments}))


def last_id(request):
    return int(re.findall(rb"read_result with id (\d+)", request.raw)[-1])


async def test_the_model_gets_the_head_and_tail_of_an_oversized_result_and_the_transcript_all_of_it(start):
    talk = await start()
    await talk.say("Look.", *reads(1, 300_000), *reads(1, 10))

    (seen,) = talk.steps[1].results
    assert seen.text.startswith("start of r0.") and seen.text.endswith("end of r0.")
    assert 8_000 < size(talk.steps[1]) < 13_000
    assert talk.steps[2].usage["cache_read_input_tokens"] == size(talk.steps[1])
    assert (stages(talk.events), talk.summaries) == ([], [])
    assert len((await talk.fleet.client.messages("c")).messages[2].content[0]["content"]) > 1_200_000


async def test_the_results_of_one_reply_share_a_budget_and_small_ones_stay_whole(start):
    talk = await start()
    sizes = [100, *[10_000] * 8]
    await talk.say("Look.", reply(*(Call("read", {"key": "k", "tokens": tokens}) for tokens in sizes)))

    assert ["Left out" in result.text for result in talk.steps[1].results] == [False, *[True] * 8]
    assert 35_000 < size(talk.steps[1]) < 51_000


async def test_paging_gives_back_every_character(start):
    talk, pages = await start(tools=[lines], compaction=Compaction(result_tokens=1000)), []

    def next_page(request):
        page, _, footer = request.results[0].text.rpartition("\n")
        pages.append(page)
        end, total = re.fullmatch(r"\[Characters \d+ to (\d+) of (\d+)\.\]", footer).groups()
        return "That was all." if end == total else read_result(offset=int(end))(request)

    await talk.say("Look.", reply(Call("lines")), read_result(), *[next_page] * 20)

    head, _, tail = re.split(r"\n\[… (.*) …\]\n", talk.steps[1].results[0].text)
    assert LINES.startswith(head) and LINES.endswith(tail)
    assert len(pages) > 2 and "".join(pages) == LINES


async def test_a_search_finds_what_was_left_out(start):
    talk = await start(tools=[lines], compaction=Compaction(result_tokens=1000))
    searches = [read_result(search=text) for text in ("LINE 200", "line", "(nowhere")]
    await talk.say("Look.", reply(Call("lines")), *searches, reply(Call("read_result", {"id": 1})))

    cut, one, many, none, wrong = (request.results[0] for request in talk.steps[1:])
    assert "第200行" not in cut.text and "第200行" in one.text
    assert one.text.startswith(f"[At {LINES.index('line 200')}]")
    assert many.text.endswith("Search again from a later offset.]")
    assert none.text == "[No match.]"
    assert (wrong.is_error, wrong.text) == (True, "There is no result with id 1.")


async def test_images_that_were_left_out_can_be_seen_one_by_one_even_in_a_small_window(start):
    talk = await start(context_window=10_000)
    await talk.say("Look.", reply(Call("read", {"key": "k", "tokens": 0, "images": 3})), read_result(image=3))

    assert "Left out: 3 images." in talk.steps[1].results[0].text
    assert [block["type"] for block in talk.steps[2].results[0].content] == ["image"]


async def test_a_result_that_a_cancelled_turn_leaves_behind_is_cut_too(start):
    @tool(read_only=True)
    async def hang():
        await asyncio.Event().wait()

    talk = await start(tools=[read, hang])
    turn = await talk.send("Look.", reply(Call("read", {"key": "k", "tokens": 100_000}), Call("hang")))
    await first(turn, "message")
    await first(turn, "tool_result", name="read")
    await turn.cancel()
    await talk.say("Never mind.")

    assert has(talk.steps[-1], "start of k") and size(talk.steps[-1]) < 13_000
