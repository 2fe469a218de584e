import base64
import json
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from pathlib import PurePosixPath
from types import MappingProxyType

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.images import GIF, png
from turnfleet_tools.results import MAX_RESULT_BYTES, Image, UnusableResult, encode_result


class Order(msgspec.Struct):
    id: str


@dataclass
class Parcel:
    due: date


class Account(pydantic.BaseModel):
    name: object
    token: pydantic.SecretStr | None = None


class Status(StrEnum):
    OPEN = "open"


def content(value):
    return json.loads(encode_result(value))


@pytest.mark.parametrize(("value", "text"), [(' "é"\n', ' "é"\n'), ("é".encode(), "é"), (Status.OPEN, "open")])
def test_text_stays_text(value, text):
    assert content(value) == text


@pytest.mark.parametrize("value", [None, "", " \n\t", b""])
def test_nothing_is_said_to_be_nothing(value):
    assert content(value) == "(no output)"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, 0),
        (False, False),
        ([], []),
        (Order("A17"), {"id": "A17"}),
        ([Parcel(date(2030, 1, 2))], [{"due": "2030-01-02"}]),
        (Account(name="Ann", token="s3cret"), {"name": "Ann", "token": "**********"}),
        ({"total": Decimal("1.10"), "tags": {"a"}}, {"total": "1.10", "tags": ["a"]}),
        ({None: 1, 2: b"two", (3, 4): float("nan")}, {"null": 1, "2": "two", "[3,4]": None}),
        (MappingProxyType({"files": deque([PurePosixPath("a/b")])}), {"files": ["a/b"]}),
        ([{"type": "text", "text": ""}], [{"type": "text", "text": ""}]),
    ],
)
def test_other_values_become_json_text(value, expected):
    assert json.loads(content(value)) == expected


def test_bad_characters_are_replaced_at_any_depth():
    assert content("a\0\ud800") == "a␀\\ud800"
    assert json.loads(content({"\ud800": [Order("\0")], "\0": 1})) == {"\\ud800": [{"id": "␀"}], "␀": 1}
    assert json.loads(content(Account(name="\ud800")))["name"] == "\\ud800"


texts = st.text(st.characters(exclude_categories=()))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=10,
)


@given(values)
def test_any_plain_value_gives_text_that_the_api_accepts(value):
    text = content(value)
    assert text.strip()
    assert b"\0" not in text.encode()


def test_an_image_becomes_a_block():
    source = {"type": "base64", "media_type": "image/gif", "data": base64.b64encode(GIF).decode()}
    assert content(Image(GIF)) == [{"type": "image", "source": source}]


def test_a_list_with_images_keeps_its_order_and_has_no_empty_block():
    blocks = content(["Before", Image(png()), " ", None, Order("A17")])
    assert [block.get("text", block["type"]) for block in blocks] == ["Before", "image", '{"id":"A17"}']


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (object, "object has no JSON form"),
        (lambda: {"rows": (row for row in "ab")}, "generator has no JSON form"),
        (cycle, "contains itself"),
        (lambda: b"\xff", "not UTF-8"),
        (lambda: {"file": b"\xff"}, "not UTF-8"),
        (lambda: {"chart": Image(png())}, "flat list"),
        (lambda: Image("chart.png"), "bytes of a file"),
        (lambda: "a" * (MAX_RESULT_BYTES + 1), "over 32 MB"),
        (lambda: ["a" * 2**20] * 33, "over 32 MB"),
    ],
)
def test_an_unusable_result_names_its_cause(make, cause):
    with pytest.raises(UnusableResult, match=cause):
        encode_result(make())
