"""Patterns in a JSON schema that is given as data."""

import json

import pytest

from turnfleet import ConfigError, caller_tool
from turnfleet_tools.schema import InvalidInput

ENDLESS, BAIT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def parse(schema, value, **root):
    tool = caller_tool("t", "A tool.", {"type": "object", "properties": {"x": schema}, **root})
    return tool.parse(json.dumps({"x": value}).encode())["x"]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"oneOf": [{"pattern": ENDLESS}, {"type": "integer"}]}, BAIT),
        ({"not": {"pattern": ENDLESS}}, BAIT),
        ({"if": {"$schema": DRAFT_7, "pattern": ENDLESS}}, BAIT),
        ({"patternProperties": {ENDLESS: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {ENDLESS: {}}}, {BAIT: 1}),
        ({"items": {"not": {"pattern": ENDLESS}}}, [BAIT[-23:]] * 10_000),  # each alone is quick
    ],
    ids=["oneOf", "not", "if", "patternProperties", "additionalProperties", "many"],
)
def test_a_pattern_that_backtracks_without_end_is_stopped(schema, value):
    with pytest.raises(InvalidInput, match="takes too long"):
        parse(schema, value)


NUMBERED = {"properties": {"id": {}}, "patternProperties": {r"^n\d$": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid", "complaint"),
    [
        ({"pattern": "(?<!x)b"}, ["abc", 5], "xb", r"'xb' does not match .* at `\$.x`"),
        (NUMBERED, [{"n1": 1, "other": ""}, "n1"], {"n1": ""}, r"not of type 'integer' - at `\$.x.n1`"),
        (NUMBERED | {"additionalProperties": False}, [{"id": "", "n1": 1}, 5], {"n10": 1}, "'n10' was unexpected"),
    ],
)
@pytest.mark.parametrize("root", [{}, {"$schema": DRAFT_7}])
def test_patterns_are_enforced(root, schema, valid, invalid, complaint):
    assert [parse(schema, value, **root) for value in valid] == valid
    with pytest.raises(InvalidInput, match=complaint):
        parse(schema, invalid, **root)


def test_a_schema_whose_patterns_could_not_be_stopped_is_refused():
    with pytest.raises(ConfigError, match="both patternProperties and unevaluatedProperties"):
        parse({"allOf": [NUMBERED], "unevaluatedProperties": False}, {})
