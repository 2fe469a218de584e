"""A plugin's tools, commands, hooks, skills and agents become the agent's."""

import pytest

from tests.composition.support import Crash, delegate, plays
from tests.support.fleet import MODEL, app, ask, call
from turnfleet import ConfigError, Deny, Hooks, Plugin
from turnfleet.testing import Call, Reply

CODE = f"""
from turnfleet import Agent, Hooks, Plugin, tool

@tool(read_only=True)
def find(order: str) -> str:
    return order + " is lost"

plugin = Plugin(
    "shop",
    tools=[find],
    hooks=Hooks(after_tool=lambda ctx, call, output: output.content.upper()),
    agents=[Agent("helper", model="{MODEL}")],
)
"""


async def test_all_that_a_folder_bundles_works_also_across_a_takeover(fleet, write, tmp_path):
    write("plugin.py", CODE)
    write("commands/track.md", "track")
    write("skills/tone/SKILL.md", "---\ndescription: Tone\n---\nBe kind.")
    calls = Reply(Call("find", {"order": "a17"}), Call("read_skill", {"name": "tone"}), *delegate("job").parts)
    crash = Crash(plays(track=[calls]), when=lambda request: request.first_prompt == "job")
    running = await fleet(app(plugins=[tmp_path]), crash)
    turn = await running.client.send("a", "/track")
    await crash.happen(running)

    assert (await turn.result()).text == "A17 IS LOST | [THE SKILL TONE:]\nBE KIND. | JOB DONE"


async def test_an_installed_plugin_is_loaded_only_if_the_app_names_it(fleet, write, tmp_path, monkeypatch):
    write("shop_plugin_of_a_test.py", CODE)
    write("shop-1.dist-info/METADATA", "Name: shop\nVersion: 1\n")
    write("shop-1.dist-info/entry_points.txt", "[turnfleet.plugins]\nshop = shop_plugin_of_a_test:plugin\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert not app().tools
    with pytest.raises(ConfigError, match=r"plugin 'shoe'.*installed: .*shop"):
        app(plugins=["shoe"])
    running = await fleet(app(plugins=["shop"]), plays(hi=[Reply(Call("find", {"order": "a17"}))]))
    assert (await ask(running)).text == "A17 IS LOST"


async def test_a_call_must_pass_the_agents_guard_and_the_plugins(fleet, bench):
    def refusing(label):
        return Hooks(before_tool=lambda ctx, use: Deny("no") if use.input["label"] == label else None)

    guarded = bench.app(hooks=refusing("x"), plugins=[Plugin("p", hooks=refusing("y"))])
    running = await fleet(guarded, plays(hi=[Reply(*(call("write", label) for label in "xyz"))]))
    assert len((await ask(running)).denials) == 2 and bench.trace == ["+z", "-z"]


async def test_a_plugin_hears_of_the_end_whatever_the_agents_hook_returns(fleet):
    heard = []
    plugin = Plugin("p", hooks=Hooks(turn_ended=lambda ctx, result: heard.append(result.text)))
    running = await fleet(app(hooks=Hooks(turn_ended=lambda ctx, result: 200), plugins=[plugin]), ["Hello."])
    await ask(running)
    assert heard == ["Hello."]
