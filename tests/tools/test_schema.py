import enum
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.definition import tool
from turnfleet_tools.schema import InvalidInput, Shape


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Item(msgspec.Struct):
    sku: str
    count: Annotated[int, msgspec.Meta(gt=0)] = 1


@dataclass
class Address:
    city: str

    def __post_init__(self):
        if self.city == "Atlantis":
            raise LookupError("no such city")


class Note(TypedDict):
    text: str


class Tree(msgspec.Struct):
    children: list["Tree"] = []


class Person(pydantic.BaseModel, strict=True):
    """A member of staff."""

    born: date
    speed: Speed = Speed.SLOW
    boss: "Person | None" = None


@tool
def ship(
    items: list[Item],
    to: Address,
    speed: Speed = Speed.SLOW,
    wrap: Literal["paper", "box"] | None = None,
    notes: dict[str, Note] = {"first": {"text": "hi"}},  # noqa: B006
): ...


def parse(defined, **arguments):
    return defined.parse(json.dumps(arguments).encode())


def properties(defined):
    return defined.definition["input_schema"]["properties"]


def references_resolve(schema):
    return set(re.findall(r'"#/\$defs/(.*?)"', json.dumps(schema))) == schema["$defs"].keys()


def test_arguments_are_converted_and_defaults_filled_in():
    assert parse(ship, items=[{"sku": "a"}], to={"city": "Oslo"}, speed="fast") == {
        "items": [Item("a", 1)],
        "to": Address("Oslo"),
        "speed": Speed.FAST,
        "wrap": None,
        "notes": {"first": {"text": "hi"}},
    }


def test_the_schema_shows_what_is_required_and_the_defaults():
    schema = ship.definition["input_schema"]
    assert schema["required"] == ["items", "to"]
    assert schema["properties"]["speed"]["default"] == "slow"
    assert references_resolve(schema)


def test_calls_do_not_share_a_mutable_default():
    parse(ship, items=[], to={"city": "Oslo"})["notes"]["first"].clear()
    assert parse(ship, items=[], to={"city": "Oslo"})["notes"] == {"first": {"text": "hi"}}


def test_a_sentinel_default_keeps_its_identity():
    missing = object()

    @tool
    def update(name: str = missing): ...

    assert update.parse(b"")["name"] is missing
    assert properties(update) == {"name": {"type": "string"}}


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b'{"items": []}', "missing required field `to`"),
        (b'{"item": []}', r"unknown field `item`.*items, to, speed \(optional\)"),
        (b'{"items": [{"sku": "a", "count": 0}]}', r">= 1 - at `\$.items\[0\].count`"),
        (b'{"speed": "warp"}', r"'warp' - at `\$.speed`"),
        (b'{"to": {"city": "Atlantis"}}', "LookupError: no such city"),
        (b"[]", "Expected `object`"),
        (b'{"items": [', "Not valid JSON"),
        (b'{"wrap": "\xff"}', r"Not valid JSON|Invalid enum"),
    ],
)
def test_invalid_input_tells_the_model_what_to_fix(raw, cause):
    with pytest.raises(InvalidInput, match=cause):
        ship.parse(raw)


def test_a_huge_value_is_not_quoted_in_full():
    with pytest.raises(InvalidInput) as caught:
        parse(ship, speed="x" * 100_000)
    assert len(str(caught.value)) < 10_000


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    city: Where to look.\n\nReturns:\n    Degrees.",
        "Parameters\n----------\ncity : str\n    Where to look.\n\nReturns\n-------\nint\n    Degrees.",
        ":param city: Where to look.\n:returns: Degrees.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_descriptions_come_from_the_docstring(sections):
    def weather(city: str): ...

    weather.__doc__ = f"Get the weather.\n\nToday's only.\n\n{sections}"
    assert tool(weather).definition["description"] == "Get the weather.\n\nToday's only.\n\nReturns: Degrees."
    assert properties(tool(weather))["city"]["description"] == "Where to look."


@pytest.mark.parametrize("docstring", ["One line\nthat wraps.", "Example\n\n::\n\n    run()", "Args:\n    no colon"])
def test_other_docstrings_are_kept_whole(docstring):
    def weather(): ...

    weather.__doc__ = f"Get the weather.\n{docstring}"
    assert tool(weather).definition["description"] == weather.__doc__


def test_meta_beats_the_docstring():
    @tool
    def weather(city: Annotated[str, msgspec.Meta(description="From Meta.")]):
        """:param city: From the docstring."""

    assert properties(weather)["city"]["description"] == "From Meta."


def test_pydantic_models_work_at_any_depth():
    @tool
    def hire(team: list[Person], lead: Person | None = None, speed: Speed = Speed.FAST): ...

    assert references_resolve(hire.definition["input_schema"])
    arguments = parse(hire, team=[{"born": "1990-01-02", "boss": {"born": "1980-01-02"}}], lead=None)
    assert arguments["team"][0].boss == Person(born=date(1980, 1, 2))
    assert arguments["lead"] is None
    with pytest.raises(InvalidInput, match=r"boss.born: Field required - at `\$.lead`"):
        parse(hire, team=[], lead={"born": "1990-01-02", "boss": {}})


def test_models_of_one_name_keep_their_own_parts():
    def model(kind):
        return pydantic.create_model("Outer", inner=(pydantic.create_model("Inner", value=(kind, ...)), ...))

    schema = Shape(tuple[model(int), model(str)]).schema
    assert references_resolve(schema)
    assert [part["properties"]["value"]["type"] for part in schema["$defs"].values()] == ["integer", "string"]


@pytest.mark.parametrize("recursive", [Tree, Person])
def test_a_recursive_type_has_its_root_spelled_out(recursive):
    schema = Shape(recursive).schema
    assert schema["type"] == "object"
    assert references_resolve(schema)


def test_a_shape_decodes_one_type():
    assert Shape(Tree).decode(b'{"children": [{}]}') == Tree([Tree()])
    assert Shape(list[int]).schema == {"type": "array", "items": {"type": "integer"}}
    with pytest.raises(InvalidInput, match="recursion"):
        Shape(Tree).decode(b'{"children": [' * 100_000)
    with pytest.raises(ConfigError, match="complex has no JSON form"):
        Shape(Annotated[complex, msgspec.Meta(description="A number.")])


PROGRAM = """
import json, sys, msgspec
from turnfleet_tools.definition import tool

class Filter(msgspec.Struct):
    tags: frozenset[str] | None = frozenset("abcdef")

@tool
def search(where: Filter, tags: set[str] = set("abcdef")): ...

assert "pydantic" not in sys.modules and "imagesize" not in sys.modules
print(json.dumps(search.definition))
"""


def test_every_process_gives_the_same_definition_without_loading_pydantic():
    outputs = {
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
