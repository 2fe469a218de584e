"""A request as the model reads it: one flat run of tools, system blocks and message blocks.

Signatures and the cache both ask whether a prefix is the same as before. `Block.canonical` is the answer to what
"the same" means: key order, null fields, message boundaries and `cache_control` make no difference.
"""

from collections.abc import Iterator

import msgspec

from .params import Params, as_blocks
from .tokens import block_tokens
from .wire import Json

THINKING_TYPES = ("thinking", "redacted_thinking")

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Block(msgspec.Struct):
    role: str
    type: str
    path: str
    message: int
    """Its message's index, or -1 outside `messages`."""
    data: Json
    canonical: bytes
    tokens: int
    marks: list[object]
    """The `cache_control` values on it and within it."""


class Prompt:
    def __init__(self, params: Params) -> None:
        # A deferred tool enters the prompt where it is referred to, not at the top.
        self._deferred = {tool.get("name"): tool for tool in params.tools if tool.get("defer_loading")}
        self.tools = [
            self.read(tool, "tools", f"tools.{j}")
            for j, tool in enumerate(params.tools)
            if not tool.get("defer_loading")
        ]
        self.system = [self.read(data, "preamble", f"system.{j}") for j, data in enumerate(as_blocks(params.system))]
        self.messages = [
            self.read(data, message.role, f"messages.{i}.content.{j}", i)
            for i, message in enumerate(params.messages)
            for j, data in enumerate(as_blocks(message.content))
        ]

    @property
    def blocks(self) -> list[Block]:
        return [*self.tools, *self.system, *self.messages]

    def read(self, data: Json, role: str, path: str = "", message: int = -1) -> Block:
        marks: list[object] = []
        data = _essence(data, marks)
        canonical, tokens = role.encode() + _encode_sorted(data), block_tokens(data)
        if self._deferred:
            for name in _referred_tools(data):
                if name in self._deferred:
                    definition = _essence(self._deferred[name], [])
                    canonical += _encode_sorted(definition)
                    tokens += block_tokens(definition)
        return Block(role, data.get("type", "custom"), path, message, data, canonical, tokens, marks)


def _essence(data: Json, marks: list[object]) -> Json:
    """The block without what does not count. Its `cache_control` values go to `marks`."""
    if data.get("type") == "tool_result":
        data = data | {"content": [_essence(inner, marks) for inner in as_blocks(data.get("content"))]}
    if "cache_control" in data or None in data.values():
        data = {key: value for key, value in data.items() if value is not None}
        if "cache_control" in data:
            marks.append(data.pop("cache_control"))
    return data


def _referred_tools(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _referred_tools(item)
    elif isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield str(value.get("tool_name") or value.get("name"))
        for key in ("content", "tool_references", "tool"):
            yield from _referred_tools(value.get(key))
