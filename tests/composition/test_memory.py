"""The project's memory file is in the system prompt; a nested one comes when a tool touches its folder."""

import pytest

from tests.composition.support import Crash, extends, plays, seen, system_of
from tests.support.fleet import app, ask
from turnfleet import ConfigError, Prompt, ToolContext, tool
from turnfleet.testing import Call, Reply


@tool(read_only=True)
def look(ctx: ToolContext, path: str) -> str:
    ctx.touch(path)
    return "Looked."


def looking_at(*paths):
    return [Reply(Call("look", {"path": path})) for path in paths]


@pytest.fixture
def project(write):
    write("AGENTS.md", "Outside rule")
    write("project/api/CLAUDE.md", "\ufeffAPI rule\r\n")
    write("project/web/AGENTS.md", "Web rule")
    root = write("project/AGENTS.md", "\ufeffRoot rule\r\nin two lines\r\n").parent
    return app(look, prompt=Prompt(memory=root), commands=["/clear"])


async def test_a_nested_file_is_given_once_when_its_folder_is_first_touched(fleet, project):
    running = await fleet(project, plays(hi=looking_at("README", "api/a.py", "api/b.py", "../x")))
    await ask(running)

    requests = running.api.requests
    assert system_of(requests[0]).endswith("Root rule\nin two lines")
    assert [seen(request).count("API rule") for request in requests] == [0, 0, 1, 1, 1]
    assert seen(requests[-1]).count(" rule") == 1
    assert all(map(extends, requests[1:], requests))


async def test_a_file_that_the_model_has_lost_is_given_again(fleet, project):
    running = await fleet(project, plays(hi=looking_at("api")))
    for text in ("hi", "/clear", "hi"):
        await ask(running, text)
    assert [seen(request).count("API rule") for request in running.api.requests] == [0, 1, 0, 1]


async def test_a_takeover_does_not_give_a_file_again(fleet, project):
    crash = Crash(plays(hi=looking_at("api/a.py", "api/b.py")), when=lambda request: request.results)
    running = await fleet(project, crash)
    turn = await running.client.send("a", "hi")
    await crash.happen(running)
    assert (await turn.result()).steps == 3 and seen(running.api.requests[-1]).count("API rule") == 1


def test_a_broken_memory_file_is_named_at_start(tmp_path):
    (tmp_path / "CLAUDE.md").write_bytes(b"caf\xe9")
    with pytest.raises(ConfigError, match=r"CLAUDE\.md: .*UTF-8"):
        Prompt(memory=tmp_path)
