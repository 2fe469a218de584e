"""What the model is told besides the conversation, and what listeners are told of it."""

import asyncio
import itertools
import re

import msgspec

from tests.composition.support import HAIKU, Crash, agent, extends, kill, seen, system_of
from tests.support.fleet import MODEL, app, ask, first, until
from turnfleet import App, ModelOptions, Prompt, Skill
from turnfleet.testing import Reply, Thinking


def thoughtful(request):
    """The API refuses a thinking block once anything before it has changed."""
    return "A summary." if request.purpose == "summary" else Reply(Thinking("Hm."), "Fine.")


def counting(label):
    numbers = itertools.count(1)
    return lambda ctx: f"{label} {next(numbers)}"


async def test_an_agent_without_a_prompt_gets_the_default_one(fleet):
    running = await fleet(App([agent("a"), agent("b", system="Be terse.")]), thoughtful)
    await ask(running, agent="a")
    await ask(running, agent="b")
    default, custom = map(system_of, running.api.requests)
    assert default.startswith("You are a helpful assistant.") and custom == "Be terse."


async def test_the_sections_stand_in_order(fleet, write):
    prompt = Prompt(
        memory=write("AGENTS.md", "MEMORY").parent,
        append="APPENDED",
        system_context=lambda ctx: f"PLAN {ctx.context['plan']}",
    )
    running = await fleet(app(system="SYSTEM", skills=[Skill("s", "SKILL", "")], prompt=prompt), thoughtful)
    await ask(running, context={"plan": "GOLD"})
    words = re.findall("[A-Z]{4,}", system_of(running.api.requests[0]))
    assert words == ["SYSTEM", "MEMORY", "SKILL", "APPENDED", "PLAN", "GOLD"]


async def test_what_changes_goes_into_later_messages_and_leaves_the_prefix_alone(fleet):
    prompt = Prompt(system_context=counting("Build"), user_context=counting("Visit"), date=True)
    running = await fleet(app(system="Hi.", prompt=prompt), thoughtful)
    await ask(running)
    await ask(running)

    earlier, later = running.api.requests
    assert extends(later, earlier) and system_of(later) == "Hi.\n\nBuild 1"
    assert re.findall(r"Visit \d", seen(later)) == ["Visit 1", "Visit 2"]
    assert re.search(r"Today's date:\] \d{4}-\d\d-\d\d", seen(earlier))


async def test_the_user_context_is_repeated_only_when_the_model_has_lost_it(fleet):
    running = await fleet(app(commands=["/compact"], prompt=Prompt(user_context=lambda ctx: "In Oslo")), thoughtful)
    for text in ("one", "two", "/compact", "three"):
        await ask(running, text)
    assert [seen(each).count("In Oslo") for each in running.api.requests if each.purpose == "step"] == [1, 1, 1]


async def test_a_user_context_that_quotes_its_own_heading_is_given_once(fleet):
    name = 'Ada "[About the user and their situation:] Lovelace'
    running = await fleet(app(prompt=Prompt(user_context=lambda ctx: ctx.context["name"])), thoughtful)
    async with asyncio.timeout(10):
        await ask(running, context={"name": name})
    assert seen(running.api.requests[0]).count("Lovelace") == 1


async def test_each_agent_of_a_conversation_has_its_own_system_context(fleet):
    agents = [agent(name, system="", prompt=Prompt(system_context=counting(name))) for name in "ab"]
    running = await fleet(App(agents), thoughtful)
    for name in "aab":
        await ask(running, agent=name)
    assert [system_of(request) for request in running.api.requests] == ["a 1", "a 1", "b 1"]


async def test_the_model_is_not_asked_without_a_section_that_failed(fleet):
    running = await fleet(app(prompt=Prompt(system_context=lambda ctx: ctx.context["plan"])), thoughtful)
    assert ((await ask(running)).reason, running.api.served) == ("system_context failed (KeyError)", 0)
    assert (await ask(running, context={"plan": "gold"})).status == "completed"


async def test_no_section_is_computed_again_after_a_takeover(fleet):
    crash = Crash(thoughtful)
    prompt = Prompt(system_context=counting("Build"), user_context=counting("Visit"), date=True)
    running = await fleet(app(prompt=prompt), crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running)

    assert (await turn.result()).status == "completed"
    assert extends(running.api.requests[-1], crash.lost[0]) and extends(crash.lost[0], running.api.requests[-1])


async def test_turn_started_lists_what_the_turn_has(fleet, bench):
    composed = bench.app(
        commands=["/help"],
        skills=[Skill("refunds", "How to refund.", "")],
        subagents=[agent("helper")],
        options=ModelOptions(allowed_models=[HAIKU]),
    )
    running = await fleet(composed, thoughtful)
    plain = await first(await running.client.send("a", "hi"), "turn_started")
    narrow = await first(await running.client.send("a", "hi", model=HAIKU, tools=["read"], mode="ask"), "turn_started")

    assert msgspec.structs.asdict(plain.setup) == {
        "model": MODEL,
        "mode": "default",
        "tools": ("delegate", "read", "read_skill", "write"),
        "commands": ("help",),
        "skills": ("refunds",),
        "subagents": ("helper",),
    }
    assert (narrow.setup.model, narrow.setup.tools, narrow.setup.mode) == (HAIKU, ("read",), "ask")


async def test_turn_started_has_its_list_whatever_is_logged_before_the_coordinator_speaks(fleet, monkeypatch):
    running = await fleet(app(), thoughtful)
    stuck = running.coordinators[0]
    monkeypatch.setattr(stuck, "work", lambda lease: asyncio.Event().wait())
    turn = await running.client.send("a", "hi", conversation="c")
    await until(lambda: stuck.leases)
    await running.client.set_model("c", None)
    await (await running.client.send("a", "never mind", conversation="c")).withdraw()
    await kill(running, stuck)
    await running.add_coordinator()

    assert (await first(turn, "turn_started")).setup.model == MODEL
