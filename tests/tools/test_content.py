import base64
import copy
import json
from types import MappingProxyType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.images import GIF, JPEG, WEBP, png
from turnfleet_broker.content import MAX_INPUT_BYTES, clean_text, encode_input
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.media import MAX_IMAGE_BYTES, check_image

FILES = {"image/png": png(), "image/jpeg": JPEG, "image/gif": GIF, "image/webp": WEBP}


def text(value):
    return {"type": "text", "text": value}


def image(file, **source):
    data = base64.b64encode(file).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data} | source}


def test_cleaning_shows_what_it_replaces():
    assert clean_text("a\0b\ud83d é🙂") == "a␀b\\ud83d é🙂"


@given(st.text(st.characters(exclude_categories=())))
def test_clean_text_is_utf8_without_nul(value):
    cleaned = clean_text(value)
    assert b"\0" not in cleaned.encode()
    assert clean_text(cleaned) == cleaned


@pytest.mark.parametrize("media_type", FILES)
def test_an_image_is_known_by_its_bytes(media_type):
    assert check_image(FILES[media_type]) == media_type


@pytest.mark.parametrize("media_type", FILES)
def test_a_cut_off_image_is_refused(media_type):
    file = FILES[media_type]
    for length in range(len(file) - 4):
        with pytest.raises(InvalidRequest, match=r"cut off|not a JPEG"):
            check_image(file[:length])


def test_images_are_held_to_the_apis_limits():
    assert check_image(png(8000, 1), among=20) == "image/png"
    with pytest.raises(InvalidRequest, match="1x8001 pixels"):
        check_image(png(1, 8001))
    with pytest.raises(InvalidRequest, match="10 MB"):
        check_image(png() + bytes(MAX_IMAGE_BYTES))


def test_text_becomes_one_block_unchanged():
    class Markup(str):
        pass

    assert json.loads(encode_input(" é\0\n")) == [text(" é\0\n")]
    assert json.loads(encode_input(Markup("hi"))) == [text("hi")]


def test_blocks_pass_through_including_unknown_ones():
    blocks = [
        text("hi"),
        image(png()),
        {"type": "image", "source": {"type": "file", "file_id": "f1"}},
        {"type": "hologram", "content": [1, {"cache_control": "its own"}]},
    ]
    assert json.loads(encode_input(blocks)) == blocks
    assert json.loads(encode_input(tuple(map(MappingProxyType, blocks)))) == blocks


def test_breakpoints_are_dropped_from_a_copy():
    marked = text("hi") | {"cache_control": {"type": "ephemeral"}}
    blocks = [marked, {"type": "document", "source": {"type": "content", "content": [marked]}}]
    before = copy.deepcopy(blocks)
    assert b"cache_control" not in encode_input(blocks)
    assert blocks == before


def cyclic_block():
    block = {"type": "loop"}
    block["self"] = block
    return block


@pytest.mark.parametrize(
    ("input", "cause"),
    [
        ("", "empty"),
        (" \n\u3000", "whitespace"),
        ([], "empty"),
        (None, "not NoneType"),
        (b"hi", "not bytes"),
        (text("hi"), "not dict"),
        (["hi"], r"input\[0\].*mapping"),
        ("a\ud800", "surrogate"),
        ([text("a\ud800")], "surrogate"),
        ([{"type": "new", "\ud800": 1}], "surrogate"),
        ([{"text": "hi"}], 'no "type"'),
        ([{"type": ["text"]}], 'no "type"'),
        ([text("hi"), text(" ")], r"input\[1\].*whitespace"),
        ([{"type": "search_result", "content": [text("")]}], r"input\[0\]\[0\].*empty"),
        ([text(b"hi")], "needs a string"),
        ([{"type": "new", "value": object()}], "type object"),
        ([cyclic_block()], "cannot be encoded"),
        ([{"type": "image"}], "source"),
        ([image(GIF)], "the image is image/gif"),
        ([image(b"<svg/>")], "not a JPEG"),
        ([image(b"", data="data:image/png;base64,AAAA")], "not valid base64"),
        ([image(b"", data=png())], "not bytes"),
        ([image(png(2001, 1))] * 21, "2000 a side with over 20 images"),
        ([image(png())] * 601, "601 images"),
        *[
            ([{"type": kind}], f"may not send a {kind} block")
            for kind in ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")
        ],
    ],
)
def test_bad_input_is_refused_with_its_cause(input, cause):
    with pytest.raises(InvalidRequest, match=cause):
        encode_input(input)


def test_the_size_limit_counts_encoded_bytes():
    half = MAX_INPUT_BYTES // 2
    assert len(encode_input("a" * half)) > half
    for input in ("a" * (MAX_INPUT_BYTES + 1), "é" * half, [text("a" * half)] * 1000):
        with pytest.raises(InvalidRequest, match="over 32 MB"):
            encode_input(input)
