import pytest
from mcp import types

from turnfleet import Image, ToolError
from turnfleet_tools.mcp.content import value_of

PICTURE = {"type": "image", "mimeType": "image/png", "data": "UE5H"}


def text(text):
    return {"type": "text", "text": text}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "demo://x", **fields}}


def shown(*content, **fields):
    return value_of(types.CallToolResult.model_validate({"content": content, **fields}))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([text("a"), text("b")], "a\nb"),
        ([text("a"), PICTURE], ["a", Image(b"PNG")]),
        ([{**PICTURE, "data": "x"}], "[An image is left out here: it is not valid base64.]"),
        ([{"type": "audio", "mimeType": "audio/wav", "data": ""}], "[Audio (audio/wav) is left out here.]"),
        ([{"type": "resource_link", "name": "log", "uri": "demo://x"}], "[Link to log: demo://x]"),
        ([resource(text="a")], "[demo://x]\na"),
        ([resource(blob="UE5H", mimeType="image/png")], [Image(b"PNG")]),
        ([resource(blob="UE5H", mimeType="application/zip")], "[demo://x (application/zip) is left out here.]"),
    ],
)
def test_blocks(content, expected):
    assert shown(*content) == expected


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([], {"n": "é"}, '{"n": "é"}'),
        ([], {"result": []}, '{"result": []}'),
        ([text("Found one.")], {"id": 7}, 'Found one.\n{"id": 7}'),
        ([text('{ "id":7 }')], {"id": 7}, '{ "id":7 }'),
        ([text("7")], {"result": "7"}, "7"),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
        ([PICTURE], {"content": [PICTURE]}, [Image(b"PNG")]),
    ],
)
def test_structured_content_is_shown_unless_it_is_a_repeat(content, structured, expected):
    assert shown(*content, structuredContent=structured) == expected


def test_an_error_result_fails_the_call_with_its_text():
    with pytest.raises(ToolError, match=r"^Sold out\.$"):
        shown(text("Sold out."), PICTURE, isError=True)
