"""Content blocks and messages, kept as the bytes that go to the model."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw, Struct

from turnfleet_broker.records import CallEnded, encode
from turnfleet_broker.results import Outcome

INTERRUPTED = "interrupted"
"""The stop reason of a reply that we cut short."""
THINKING = ("thinking", "redacted_thinking")


class Block(Struct, frozen=True, gc=False):
    """The fields that turnfleet reads. A block's own bytes are what it sends."""

    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw(b"{}")
    tool_use_id: str = ""


class _Typed(Struct, frozen=True, gc=False):
    type: str


split_blocks = msgspec.json.Decoder(list[Raw]).decode
_decode_block = msgspec.json.Decoder(Block).decode


def read_block(raw: Raw | bytes) -> Block:
    try:
        return _decode_block(raw)
    except msgspec.ValidationError:  # a kind that we do not know may use a field's name in another way
        return Block(msgspec.json.decode(raw, type=_Typed).type)


def read_blocks(content: Raw | bytes) -> list[Block]:
    return [read_block(raw) for raw in split_blocks(content)]


class _Message(Struct):
    content: list[Raw]


def blocks_of(encoded_message: bytes) -> list[Raw]:
    return msgspec.json.decode(encoded_message, type=_Message).content


def text_of(blocks: Iterable[Block]) -> str:
    return "".join(block.text for block in blocks if block.type == "text")


class _Result(Struct):
    content: Raw


def result_content(block: Raw) -> Raw:
    return msgspec.json.decode(block, type=_Result).content


def text_and_images(content: Raw | bytes) -> tuple[str, list[Raw]]:
    """Of a tool's result, which is a string or a list of blocks."""
    if memoryview(content)[0] == ord('"'):
        return msgspec.json.decode(content, type=str), []
    blocks = [(raw, read_block(raw)) for raw in split_blocks(content)]
    return "\n".join(block.text for _, block in blocks if block.text), [
        raw for raw, block in blocks if block.type == "image"
    ]


def result_text(content: Raw | bytes) -> str:
    return text_and_images(content)[0]


def text_block(text: str) -> bytes:
    return b'{"type":"text","text":%b}' % encode(text)


def result_block(ended: CallEnded) -> bytes:
    return tool_result(ended.use_id, ended.outcome, ended.content)


def tool_result(use_id: str, outcome: Outcome, content: Raw | bytes) -> bytes:
    flag = b"" if outcome == "ok" else b',"is_error":true'
    return b'{"type":"tool_result","tool_use_id":%b,"content":%b%b}' % (encode(use_id), content, flag)


def message(role: str, blocks: Iterable[Raw | bytes]) -> bytes:
    return b'{"role":"%b","content":[%b]}' % (role.encode(), b",".join(blocks))


def call_id(attempt: str, position: int) -> str:
    """Never the model's own id, which a provider may repeat."""
    return f"{attempt}.{position}"


def position_of(call: str) -> int:
    return int(call.rpartition(".")[2])
