"""Skills are listed by name, loaded on use, and restored after a compaction."""

import pytest

from tests.composition.support import Crash, plays, seen, system_of, take_over
from tests.support.fleet import app, ask
from turnfleet import ConfigError, Skill
from turnfleet.testing import Call, Reply


def load(*names, **more):
    return Reply(*(Call("read_skill", {"name": name, **more}) for name in names))


async def test_a_skill_is_listed_and_its_text_and_files_come_only_on_use(fleet, write, tmp_path):
    write(
        "refunds/SKILL.md",
        "\ufeff---\r\nname: refunds\r\ndescription: >\r\n  How to\r\n  refund.\r\n---\r\nBe kind.\r\n",
    )
    write("refunds/forms/eu.md", "Form E1")
    script = plays(hi=[load("refunds"), load("refunds", file="forms/eu.md")])
    running = await fleet(app(skills=[tmp_path]), script)
    assert (await ask(running)).text == "Form E1"

    listed, loaded, _ = running.api.requests
    assert "- refunds: How to refund." in system_of(listed) and b"Be kind." not in listed.raw
    assert "Be kind." in loaded.results[0].text and "forms/eu.md" in loaded.results[0].text
    assert b"Form E1" not in loaded.raw


async def test_the_model_can_read_nothing_but_the_skills_own_files(fleet, write):
    write("secret.md", "Not for the model")
    skill = write("refunds/SKILL.md", "---\ndescription: Refunds\n---\n")
    running = await fleet(app(skills=[skill]), plays(hi=[load("refunds", "other", file="../secret.md")]))
    assert (await ask(running)).text == (
        "The skill has no such file. It has: none | There is no such skill. There are: refunds"
    )


def test_a_broken_skill_is_named_at_start(write):
    with pytest.raises(ConfigError, match=r"refunds/SKILL\.md: .*needs a description"):
        app(skills=[write("refunds/SKILL.md", "---\nname: refunds\n---\nBe kind.")])


async def test_25_kb_of_the_skills_in_use_are_restored_after_a_compaction_the_latest_first(fleet):
    skills = [Skill(name, "A skill.", mark * 15_000) for name, mark in zip("abcd", "#%&@", strict=True)]
    running = await fleet(app(skills=skills, commands=["/compact"]), plays(hi=[load("a", "b", "c"), "Loaded."]))
    await ask(running)
    await ask(running, "/compact")
    await take_over(running)
    await ask(running, "Go on.")

    oldest, older, latest, unused = map(seen(running.api.requests[-1]).count, "#%&@")
    assert (oldest, latest, unused) == (0, 15_000, 0) and 9_000 < older <= 10_000


async def test_a_skill_is_restored_in_the_middle_of_a_turn(fleet):
    full = {"input_tokens": 190_000}
    replies = [load("a"), load("b"), Reply("Filler. " * 4000, *load("b").parts), Reply(*load("b").parts, usage=full)]

    def script(request):
        return "A summary." if request.purpose == "summary" else replies.pop(0) if replies else "Done."

    running = await fleet(app(skills=[Skill("a", "A.", "Rule A"), Skill("b", "B.", "Rule B")]), script)
    assert (await ask(running)).text == "Done."
    last = seen(running.api.requests[-1])
    assert "A summary." in last and last.count("Rule A") == 1


async def test_clear_forgets_the_skills_in_use(fleet):
    running = await fleet(app(skills=[Skill("a", "A.", "Rule A")], commands=["/clear"]), plays(hi=[load("a")]))
    for text in ("hi", "/clear", "anew"):
        await ask(running, text)
    assert "Rule A" not in seen(running.api.requests[-1])


async def test_a_loaded_skill_survives_a_takeover(fleet):
    crash = Crash(plays(hi=[load("a")]), when=lambda request: request.results)
    running = await fleet(app(skills=[Skill("a", "A.", "Rule A")]), crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running)
    assert "Rule A" in (await turn.result()).text and seen(running.api.requests[-1]).count("Rule A") == 1
