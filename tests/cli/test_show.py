import asyncio
import json

import click
import pytest
from msgspec import Raw
from rich.cells import cell_len

from tests.composition.support import agent, delegate, plays
from tests.support.fleet import Workbench, ask, call, first
from turnfleet import App, ModelOptions, Usage
from turnfleet.cli.timeline.drawing import draw
from turnfleet.cli.timeline.fold import Timeline
from turnfleet.testing import Fault, Reply
from turnfleet_broker import records
from turnfleet_broker.results import Result

NOTHING, READ = Raw(b"[]"), records.Traits(read_only=True)


def drawn(*timed, width=100, now=10):
    timeline = Timeline()
    for number, (seconds, record) in enumerate(timed):
        timeline.add(records.Entry(f"{number}-{seconds * 1000}", record))
    return [click.unstyle(line) for turn in timeline.turns for line in draw(turn, width, now)]


def running(call, name, dispatched, started, ended, outcome="ok", said="fine"):
    yield dispatched, records.CallDispatched(call, "default", READ)
    yield started, records.CallStarted(call, name, "toolu", Raw(b'{"id":"A17"}'))
    yield ended, records.CallEnded(call, name, "toolu", outcome, Raw(records.encode(said)))


def test_bars_show_what_waited_and_what_overlapped():
    usage = Usage(input_tokens=1200, output_tokens=80)
    story = [
        (0, records.TurnStarted("t", "shop", Raw(b'[{"type":"text","text":"Where is A17?"}]'))),
        (0, records.StepStarted("a", "input", "sonnet")),
        (2, records.StepAbandoned("a", "overloaded", "overloaded_error: Overloaded")),
        (2, records.Transition("retry", 3)),
        (2, records.Notice("retry", "Trying again in 3.0 s")),
        (5, records.StepStarted("b", "retry", "sonnet")),
        (12, records.Replied("b", NOTHING, "tool_use", usage, 0.004)),
        *running("b.0", "find_order", 8, 8, 16),
        *running("b.1", "查找包裹", 10, 13, 20, "error", "no such parcel"),
        (20, records.Edited("collapse", trigger="threshold", before=170_000, after=40_000)),
        (20, records.StepStarted("c", "tool_results", "sonnet")),
        (25, records.Replied("c", NOTHING, "end_turn", usage, 0.002)),
        (25, records.TurnEnded("t", Result("completed", "end_turn", "In Leeds.", cost_usd=0.006))),
    ]
    assert "\n".join(drawn(*sorted(story, key=lambda each: each[0]))[1:]) == (
        """\
  ▶ Where is A17?
                            0 ──────────────── 25.0 s
  step 1 · input            ━━                           2.0 s  abandoned (overloaded)
      overloaded_error: Overloaded
  ↻ retry                     ┄┄┄                        3.0 s  Trying again in 3.0 s
  step 2 · retry                 ━━━━━━━                 7.0 s  tool_use · $0.0040 · 1,200 in, 80 o…
    find_order                      ━━━━━━━━             8.0 s  ok · id="A17"
    查找包裹                          ┄┄┄━━━━━━━        10.0 s  error · id="A17"
      no such parcel
  ✂ collapse                                    ╵               170,000 → 40,000 tokens (threshold)
  step 3 · tool_results                         ━━━━━    5.0 s  end_turn · $0.0020 · 1,200 in, 80 o…
  ◀ In Leeds.
  ✓ completed (end_turn) · 25.0 s · $0.0060"""
    )


def test_a_long_turn_gets_an_axis_for_every_few_steps_and_fits_the_screen():
    story = [(0, records.TurnStarted("t", "shop", NOTHING))]
    for step in range(12):
        story += [(step, records.StepStarted(f"s{step}", "tool_results", "sonnet"))]
        story += [(step + 1, records.Replied(f"s{step}", NOTHING, "tool_use"))] * (step < 11)
    lines = drawn(*story, width=60, now=12)

    assert [line.split()[0] for line in lines if "─" in line] == ["0", "5.0", "10.0"]
    assert "━▶" in lines[-2] and "under way" in lines[-1]
    assert max(map(cell_len, lines)) <= 60


async def test_a_real_conversation_is_shown_with_its_retry_approval_sub_agent_and_compaction(cli, fleet):
    bench, faults = Workbench(), [Fault(529)]
    reads = Reply(call("read", "a", held=True), call("read", "b", held=True))
    play = plays(go=[reads, Reply(call("pay", "c")), delegate("dig")], dig=[Reply(call("read", "d"))])
    read, pay = bench.tool("read", read_only=True), bench.tool("pay", approval=True)
    lead = agent("a", read, pay, subagents=[agent("helper", read)], options=ModelOptions(retry_delay=0.01))
    fleet = await fleet(App([lead]), lambda request: faults.pop() if faults else play(request))
    cli.use(fleet.settings.redis_url, fleet.settings.namespace)
    turn = await fleet.client.send("a", "go", conversation="c", labels={"customer": "u9"})
    await bench.reached("+a", "+b")
    bench.release("a", "b")
    request = await first(turn, "approval_requested")
    assert "needs approval" in (waiting := (await cli.run("show", "c")).out) and "under way" in waiting
    await fleet.client.approve("c", request.call_id, by="ada")
    results = [await turn.result(), await ask(fleet, "more " * 2000), await (await fleet.client.compact("c")).result()]

    shown, as_json, last = await asyncio.gather(*(cli.run("show", "c", *each) for each in ([], ["--json"], ["-n1"])))
    timeline = json.loads(as_json.out)
    rows = timeline["turns"][0]["rows"]
    assert [(row["name"], row["outcome"]) for row in rows] == [
        *[("step 1", "overloaded"), ("retry", "")],
        *[("step 2", "tool_use"), ("read", "ok"), ("read", "ok")],
        *[("step 3", "tool_use"), ("pay", "ok"), ("approved by ada", "")],
        *[("step 4", "tool_use"), ("delegate", "ok"), ("step 5", "end_turn")],
    ]
    assert rows[3]["running_from"] <= rows[4]["end"] and rows[4]["running_from"] <= rows[3]["end"]
    assert [row["name"] for row in rows[9]["subagent"]["rows"]] == ["step 1", "read", "step 2"]
    assert timeline["totals"]["cost_usd"] == pytest.approx(sum(result.cost_usd for result in results))
    for words in "customer=u9", "step 2 · retry", "Trying again in", "delegate → helper", "│ step 1", "tokens (manual)":
        assert words in shown.out
    assert ("Turn 2" in last.out, "Turn 3" in last.out, "3 turns" in last.out) == (False, True, True)
    assert "there is no conversation" in (await cli.run("show", "c", "--tenant", "other")).error_line
