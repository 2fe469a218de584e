import datetime
from dataclasses import dataclass
from typing import Annotated

import msgspec
import pydantic
import pytest

from tests.model.support import agent, app, cut_off, listen, look, looking
from tests.support.fleet import ask
from turnfleet import ConfigError


class Rating(msgspec.Struct):
    stars: Annotated[int, msgspec.Meta(ge=1, le=5)]


@dataclass
class Visit:
    day: datetime.date
    ratings: list[Rating]


class Review(pydantic.BaseModel):
    stars: int


class Tree(msgspec.Struct):
    children: list["Tree"]


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


NUMBER = {"type": "integer"}
STARS = having(stars=NUMBER | {"maximum": 5})
ENFORCED = {
    "struct": (Rating, {"stars": 4}),
    "dataclass": (Visit, {"day": "2027-01-02", "ratings": [{"stars": 4}]}),
    "pydantic": (Review, {"stars": 4}),
    "schema": (STARS, {"stars": 4}),
}
DESCRIBED = {
    "any keys": (dict[str, int], {"a": 1}),
    "any keys, or null": (having(a={"type": ["object", "null"]}), {"a": {"b": 1}}),
    "a tuple": (tuple[int, str], [1, "a"]),
    "recursion": (Tree, {"children": [{"children": []}]}),
    "definitions": (having(a={"$ref": "#/definitions/n"}) | {"definitions": {"n": NUMBER}}, {"a": 1}),
    "parts that add up": ({"allOf": [having(a=NUMBER), having(b=NUMBER)]}, {"a": 1, "b": 2}),
    "an undescribed key": (having(a=NUMBER) | {"required": ["a", "b"]}, {"a": 1, "b": 2}),
}


def as_json(value):
    return msgspec.json.encode(value).decode()


@pytest.mark.parametrize(("wanted", "value"), ENFORCED.values(), ids=ENFORCED)
async def test_the_api_enforces_the_schema_and_the_result_has_the_answer_as_data(fleet, wanted, value):
    running = await fleet(app(look, output=wanted), [looking("No JSON yet."), as_json(value)])

    result = await ask(running)

    assert (result.status, result.output) == ("completed", value)
    assert all(each.body["output_config"]["format"]["type"] == "json_schema" for each in running.api.requests)


@pytest.mark.parametrize(("wanted", "value"), DESCRIBED.values(), ids=DESCRIBED)
async def test_a_schema_that_the_api_would_narrow_or_refuse_goes_into_the_prompt(fleet, wanted, value):
    running = await fleet(app(output=wanted), [f"```json\n{as_json(value)}\n```"])

    assert (await ask(running)).output == value

    (request,) = running.api.requests
    assert "output_config" not in request.body and "must match this schema" in request.body["system"][0]["text"]


@pytest.mark.parametrize("wanted", [Rating, STARS], ids=["type", "schema"])
async def test_a_wrong_answer_is_corrected_with_what_is_wrong(fleet, wanted):
    running = await fleet(app(output=wanted), ["Four stars!", '{"stars": 9}', '{"stars": 4}'])

    heard = await listen(running)

    assert (heard.result.output, heard.result.text) == ({"stars": 4}, '{"stars": 4}')
    assert heard.codes == ["correct_output"] * 2
    assert "Not valid JSON" in running.api.requests[1].prompt and "$.stars" in running.api.requests[2].prompt


async def test_after_two_corrections_the_turn_fails_and_the_next_has_its_own(fleet):
    running = await fleet(app(output=Rating), ["", "no", '{"stars": 9}', "no", '{"stars": 4}'])

    failed, completed = await ask(running), await ask(running)

    assert (failed.status, failed.output, failed.text) == ("failed", None, '{"stars": 9}')
    assert "$.stars" in failed.reason and completed.output == {"stars": 4}


async def test_a_turn_that_may_take_no_further_step_asks_for_no_correction(fleet):
    running = await fleet(app(output=Rating, max_steps=1), ["no", '{"stars": 4}'])

    stopped, _ = await listen(running), await ask(running)

    assert (stopped.ending, stopped.codes) == (("limit_reached", "max_steps"), [])
    assert b"Give it again" not in running.api.requests[1].raw


async def test_an_answer_is_joined_from_its_continuations_before_it_is_checked(fleet):
    running = await fleet(app(output=Rating, max_tokens=5), [cut_off('{"sta'), 'rs": 4}'])

    assert (await ask(running)).output == {"stars": 4}


@pytest.mark.parametrize("wanted", [{"type": "array", "items": {"$ref": "#"}}, list], ids=["schema", "type"])
async def test_an_answer_that_is_nested_too_deeply_is_corrected(fleet, wanted):
    running = await fleet(app(output=wanted), ["[" * 600 + "]" * 600, "[]"])

    heard = await listen(running)

    assert (heard.result.output, heard.codes) == ([], ["correct_output"])


@pytest.mark.parametrize(
    "wanted", [{"type": "nonsense"}, {"$ref": "other.json"}, having(a={"$ref": "#/$defs/missing"}), complex]
)
def test_an_output_that_cannot_be_checked_is_refused_at_start(wanted):
    with pytest.raises(ConfigError, match="agent 'a'"):
        agent(output=wanted)
