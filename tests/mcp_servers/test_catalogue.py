import re

import pytest
from mcp import types

from tests.mcp_servers.support import plain
from tests.support.fleet import until
from turnfleet_tools.mcp.catalogue import tools_of


def having(served, trait):
    return {name for name, tool in served.tools.items() if getattr(tool.traits({}), trait)}


async def test_every_page_is_listed_under_names_that_the_api_accepts(serve):
    served = await serve(plain())
    respelled = [name for name in served.tools if name.startswith(("a_b", "long"))]

    assert len(served.tools) == 16
    assert all(re.fullmatch(r"s__[\w-]{1,125}", tool.name) for tool in served.tools.values())
    assert [await served.json(name) for name in respelled] == ["a.b", "a/b", "long" * 40]


async def test_a_schema_that_the_api_would_refuse_is_mended_or_its_tool_left_out(serve, caplog):
    served = await serve(plain())
    either = served.tools["either"].definition

    assert "oneOf" not in either["input_schema"]
    assert '"oneOf": [{"required": ["x"]}' in either["description"]
    assert "'odd_parameter' is left out" in caplog.text
    assert "'broken_schema' is left out" in caplog.text


async def test_hints_count_only_if_the_server_is_trusted(serve):
    trusted, untrusted = await serve(plain(trusted=True)), await serve(plain())

    assert having(trusted, "read_only") == having(trusted, "concurrency_safe") == {"status", "crash_reading"}
    assert having(trusted, "idempotent") == {"status", "crash_reading", "put"}
    assert not any(having(untrusted, trait) for trait in ("read_only", "concurrency_safe", "idempotent"))


async def test_patterns_choose_the_tools_and_one_that_matches_nothing_is_logged(serve, caplog):
    served = await serve(plain(tools=["crash*", "put"], exclude=["*_reading", "delte"]))

    assert [*served.tools] == ["crash", "put"]
    assert "no tool that matches 'delte'" in caplog.text


@pytest.mark.parametrize(
    ("approval", "guarded"), [(False, set()), (True, {"put", "status"}), ("writes", {"put"}), (["st*"], {"status"})]
)
async def test_approval(serve, approval, guarded):
    served = await serve(plain(tools=["put", "status"], trusted=True, approval=approval))

    assert having(served, "approval") == guarded


async def test_a_changed_list_is_offered(serve):
    served = await serve(plain())

    await served.call("grow")
    await until(lambda: "new" in served.tools)

    assert await served.json("new") == "new"


def test_a_pattern_is_shown_to_the_model_and_left_to_the_server():
    schema = {
        "type": "object",
        "properties": {
            "pattern": {"type": "string", "description": "A word.", "pattern": r"^\p{L}+$"},  # JavaScript's dialect
            "default": {"items": {"anyOf": [{"pattern": "^(a+)+$"}]}},
            "id": {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]},
            "filter": {"const": {"pattern": "*"}},
        },
    }
    [tool] = tools_of(plain(), [types.Tool(name="find", input_schema=schema)], run=print)

    assert (
        tool.parse(b'{"pattern": "word", "id": "a", "default": ["b"], "filter": {"pattern": "*"}}')["pattern"] == "word"
    )
    shown = tool.definition["input_schema"]["properties"]["pattern"]
    assert shown == {"type": "string", "description": r"A word. Must match ^\p{L}+$"}
