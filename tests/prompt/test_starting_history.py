import base64
import copy
import json
import re

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.images import png
from turnfleet.testing import check_request
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.starting_history import MAX_MESSAGES, encode_history

THINKING = {"type": "thinking", "thinking": "Hm", "signature": "from elsewhere"}
CACHED = {"cache_control": {"type": "ephemeral"}}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(text="Hi"):
    return {"type": "text", "text": text}


def call(id):
    return {"type": "tool_use", "id": id, "name": "find", "input": {"cache_control": None}}


def result(id, **fields):
    return {"type": "tool_result", "tool_use_id": id, **fields}


def image(width=1):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png(width)).decode()}
    return {"type": "image", "source": source}


HI = user(text())


def test_the_encoding_is_compact_with_the_role_first():
    encoded = encode_history([{"content": "Hi", "role": "user", "id": 7}])
    assert encoded == b'[{"role":"user","content":[{"type":"text","text":"Hi"}]}]'
    assert encode_history([]) == b"[]"


def test_a_history_is_tidied_and_the_callers_copy_left_alone():
    history = [
        user(text("a") | CACHED),
        assistant(THINKING),
        user(text("b")),
        assistant(THINKING, SEARCH, FOUND, call("x") | CACHED),
        assistant(call("y")),
        user(result("y", content="no", is_error=True)),
        user(result("x", content=[text() | CACHED], **CACHED), text("c")),
    ]
    before = copy.deepcopy(history)
    assert json.loads(encode_history(history)) == [
        user(text("a"), text("b")),
        assistant(SEARCH, FOUND, call("x"), call("y")),
        user(result("x", content=[text()]), result("y", content=[text("no")], is_error=True), text("c")),
    ]
    assert history == before


def test_blocks_may_be_the_sdks_objects():
    history = [HI, assistant(TextBlock(**text()), ToolUseBlock(**call("x"))), user(result("x"))]
    assert json.loads(encode_history(history))[1] == assistant(text(), call("x"))


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("Hi", "must be a list of messages"),
        (["Hi"], "history[0]: a message must be a mapping"),
        ([assistant(text())], "history[0]: the history must begin with a user"),
        ([HI, {"role": "system", "content": "a"}], "history[1]: the role must be"),
        ([HI, assistant()], "history[1]: the message is empty"),
        ([HI, assistant(text(" "))], "history[1].content[0]: the text is empty"),
        ([HI, assistant(image())], "history[1].content[0]: an assistant message may not hold"),
        ([HI, user(call("x"))], "history[1].content[0]: a block of type 'tool_use' does not belong"),
        ([HI, user(text("\ud83d"))], "history[1]: it holds a lone surrogate"),
        ([HI, user(object())], "history[1]: it cannot be encoded"),
        ([HI, assistant(call("x"))], "history[1].content[0]: the call 'x' has no result"),
        ([HI, assistant(call("x.1"))], 'history[1].content[0]: "id" must be'),
        ([HI, assistant(SEARCH)], "history[1].content[0]: the server call 's' has no result"),
        ([HI, assistant(FOUND)], "history[1].content[0]: 's' is not a server call"),
        ([user(result("x"))], "history[0].content[0]: 'x' is not a call"),
        ([HI, assistant(call("x")), HI, user(result("x"))], "history[3].content[0]: results must come before"),
        ([HI, assistant(call("x")), user(result("x"), result("x"))], "history[2].content[1]: the call 'x' has a"),
        ([HI, *[assistant(call("x")), user(result("x"))] * 2], "history[3].content[0]: the id 'x' is used"),
        ([HI, assistant(call("x")), user(result("x", is_error=True))], "history[2].content[0]: a result with is_error"),
        ([user(image())] * 20 + [user(image(2001))], "history[20].content[0]: the image is 2001x1"),
        ([user(image())] * 601, "history[600].content[0]: the history has over 600 images"),
        ([user(text("x" * 2**20))] * 32, "history[31]: the history is over 32 MB"),
        ([HI] * (MAX_MESSAGES + 1), "the limit is 50,000"),
    ],
)
def test_a_bad_history_is_refused_with_the_place_and_the_cause(history, message):
    with pytest.raises(InvalidRequest, match=re.escape(message)):
        encode_history(history)


CONTENT = st.sampled_from([text(), text() | CACHED, image(), image(2001)])
JUNK = st.sampled_from(
    [None, True, 1, "", " ", "a b", "running", "text", "image", "tool_use", [], {}, [{}], [text("")]]
)
STRAYS = st.sampled_from([THINKING, SEARCH, FOUND, call("c0_0"), result("c0_0"), image(), {"type": "tool_addition"}])
KEYS = ["type", "text", "id", "tool_use_id", "name", "input", "content", "source", "is_error", "status"]


@st.composite
def sound_histories(draw):
    history = [user(*draw(st.lists(CONTENT, min_size=1, max_size=2)))]
    for step in range(draw(st.integers(0, 3))):
        ids = [f"c{step}_{n}" for n in range(draw(st.integers(0, 3)))]
        results = [result(id, content=draw(st.lists(CONTENT, max_size=1))) for id in draw(st.permutations(ids))]
        history += [assistant(THINKING, text(), *map(call, ids)), user(*results, draw(CONTENT))]
    return history


@st.composite
def damaged_histories(draw):
    history = draw(sound_histories())
    for _ in range(draw(st.integers(1, 2))):
        message = draw(st.sampled_from(history))
        blocks = message["content"]
        at = draw(st.integers(0, max(0, len(blocks) - 1)))
        match draw(st.sampled_from(["drop", "insert", "change", "shuffle", "role"])):
            case "drop":
                del blocks[at : at + 1]
            case "insert":
                blocks.insert(at, draw(STRAYS))
            case "change" if blocks:
                blocks[at] = blocks[at] | {draw(st.sampled_from(KEYS)): draw(JUNK)}
            case "shuffle":
                message["content"] = list(draw(st.permutations(blocks)))
            case "role":
                message["role"] = draw(st.sampled_from(["user", "assistant", "system"]))
    return history


def check_next_request(encoded):
    check_request({"model": "claude-sonnet-5-6", "max_tokens": 1, "messages": [*json.loads(encoded), HI]})


@given(sound_histories())
def test_sound_histories_are_accepted_by_both(history):
    encoded = encode_history(history)
    check_next_request(encoded)
    assert encode_history(json.loads(encoded)) == encoded


@settings(max_examples=500)
@given(damaged_histories())
def test_whatever_is_accepted_the_api_accepts(history):
    try:
        encoded = encode_history(history)
    except InvalidRequest as error:
        assert str(error).startswith("history[")
    else:
        check_next_request(encoded)
