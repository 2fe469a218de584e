"""Checks the history that a caller starts a conversation with, since every request of it will begin that way."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from turnfleet_broker.content import MAX_INPUT_BYTES, encode_input, refusing_at, to_builtin
from turnfleet_broker.errors import InvalidRequest, TooLarge
from turnfleet_broker.media import MANY_IMAGES, MAX_IMAGES, check_image
from turnfleet_broker.transcript import THINKING

MAX_MESSAGES = 50_000  # Half of the API's limit, which leaves the conversation room to go on.

_TOO_LARGE = f"the history is over {MAX_INPUT_BYTES // 2**20} MB"
_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,128}")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_SOURCES = {"image": ("base64", "url", "file"), "document": ("base64", "url", "file", "text", "content")}

_Block = dict[str, Any]


class _Placed(NamedTuple):
    """A checked block, and where the caller had it."""

    place: str
    role: str
    block: _Block


def encode_history(messages: Sequence[Mapping[str, Any]]) -> bytes:
    """Return the JSON list of messages, with alternating roles, or raise `InvalidRequest`."""
    placed = list(_checked_blocks(messages))
    if messages and not (placed and placed[0].role == "user"):
        raise InvalidRequest("history[0]: the history must begin with a user message")
    _check_images_together(placed)
    calls = _Calls()
    merged = [
        {"role": role, "content": calls.ask(list(run)) if role == "assistant" else calls.answer(list(run))}
        for role, run in groupby(placed, lambda each: each.role)
    ]
    calls.answer([])
    encoded = msgspec.json.encode(merged)
    if len(encoded) > MAX_INPUT_BYTES:
        raise TooLarge(_TOO_LARGE)
    return encoded


def _checked_blocks(messages: object) -> Iterator[_Placed]:
    if not isinstance(messages, Sequence) or isinstance(messages, str | bytes):
        raise InvalidRequest(f"the history must be a list of messages, not {type(messages).__name__}")
    if len(messages) > MAX_MESSAGES:
        raise InvalidRequest(f"the history has {len(messages):,} messages; the limit is {MAX_MESSAGES:,}")
    size = 0
    for index, message in enumerate(messages):
        with refusing_at(f"history[{index}]"):
            role, content = _role_and_content(message)
            encoded = _encode(content)
            size += len(encoded)
            if size > MAX_INPUT_BYTES:
                raise TooLarge(_TOO_LARGE)
        for position, block in enumerate(msgspec.json.decode(encoded)):  # A copy, of nothing but JSON's types.
            with refusing_at(place := f"history[{index}].content[{position}]"):
                if _kind(block) not in THINKING:  # Its signature binds it to another prompt.
                    yield _Placed(place, role, _user_block(block) if role == "user" else _assistant_block(block))


def _role_and_content(message: object) -> tuple[str, Sequence[object]]:
    if not isinstance(message, Mapping):
        raise InvalidRequest(f"a message must be a mapping, not {type(message).__name__}")
    role, content = message.get("role"), message.get("content")
    if role not in ("user", "assistant"):
        raise InvalidRequest(f'the role must be "user" or "assistant", not {role!r:.40}')
    if not content:
        raise InvalidRequest("the message is empty")
    if not isinstance(content, str | list | tuple):
        raise InvalidRequest(f"the content must be text or a list of blocks, not {type(content).__name__}")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return "user" if role == "user" else "assistant", blocks


def _encode(content: Sequence[object]) -> bytes:
    try:
        return msgspec.json.encode(content, enc_hook=_simplify)
    except UnicodeEncodeError:
        raise InvalidRequest("it holds a lone surrogate, which is not valid Unicode") from None
    except (TypeError, RecursionError) as error:
        raise InvalidRequest(f"it cannot be encoded as JSON: {error}") from None


def _simplify(value: object) -> object:
    if hasattr(value, "model_dump"):  # A block of a reply, as the SDK returned it.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return to_builtin(value)


def _kind(block: object) -> str:
    if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str):
        raise InvalidRequest('a content block must be a mapping with a "type"')
    return kind


def _user_block(block: _Block) -> _Block:
    return _tool_result(block) if block["type"] == "tool_result" else _content_block(block)


def _assistant_block(block: _Block) -> _Block:
    kind = block["type"]
    if kind == "text":
        return _content_block(block)
    if kind == "tool_use" or kind in _SERVER_CALLS:
        _check_identifiers(block, "id", "name")
        if not isinstance(block.get("input"), dict):
            raise InvalidRequest(f'a {kind} block needs a mapping as its "input"')
    elif kind.endswith("_tool_result"):
        _check_identifiers(block, "tool_use_id")
    else:
        raise InvalidRequest(f"an assistant message may not hold a block of type {kind!r:.40}")
    block.pop("cache_control", None)
    return block


def _tool_result(block: _Block) -> _Block:
    _check_identifiers(block, "tool_use_id")
    content, is_error = block.get("content"), block.get("is_error")
    if "status" in block or not isinstance(is_error, bool | None):
        raise InvalidRequest('a result may have no "status", and its "is_error" must be true or false')
    if not isinstance(content, str | list | None):
        raise InvalidRequest(f"a result's content must be text or a list of blocks, not {type(content).__name__}")
    result: _Block = {"type": "tool_result", "tool_use_id": block["tool_use_id"]}
    if isinstance(content, str) and content.strip():
        result["content"] = [{"type": "text", "text": content}]
    elif isinstance(content, list) and content:
        result["content"] = [_content_block(each) for each in content]
    if is_error:
        if {each["type"] for each in result.get("content", ())} != {"text"}:
            raise InvalidRequest("a result with is_error needs text as its content, and nothing else")
        result["is_error"] = True
    return result


def _content_block(block: _Block) -> _Block:
    kind = _kind(block)
    if kind in _SOURCES:
        if not isinstance(source := block.get("source"), dict) or source.get("type") not in _SOURCES[kind]:
            raise InvalidRequest(f'the {kind} needs a "source" whose "type" is one of {", ".join(_SOURCES[kind])}')
    elif kind not in ("text", "search_result"):
        raise InvalidRequest(f"a block of type {kind!r:.40} does not belong here")
    try:
        checked: _Block = msgspec.json.decode(encode_input([block]))[0]
    except InvalidRequest as error:
        raise type(error)(str(error).removeprefix("input[0]").removeprefix(": ")) from None
    return checked


def _check_identifiers(block: _Block, *names: str) -> None:
    for name in names:
        if not isinstance(value := block.get(name), str) or not _IDENTIFIER.fullmatch(value):
            raise InvalidRequest(f'"{name}" must be 1 to 128 of A-Z, a-z, 0-9, _ and -, not {value!r:.40}')


def _check_images_together(placed: Sequence[_Placed]) -> None:
    """The API's limits on images count those of the whole request."""
    images = [(each.place, source) for each in placed if each.role == "user" for source in _images([each.block])]
    if len(images) > MAX_IMAGES:
        raise InvalidRequest(f"{images[MAX_IMAGES][0]}: the history has over {MAX_IMAGES} images")
    if len(images) > MANY_IMAGES:
        for place, source in images:
            if source["type"] == "base64":
                with refusing_at(place):
                    check_image(base64.b64decode(source["data"]), among=len(images))


def _images(blocks: Sequence[_Block]) -> Iterator[_Block]:
    for block in blocks:
        match block:
            case {"type": "image", "source": source}:
                yield source
            case {"type": "tool_result" | "search_result", "content": list(inner)}:
                yield from _images(inner)
            case {"type": "document", "source": {"content": list(inner)}}:
                yield from _images(inner)


class _Calls:
    """Pairs calls with their results, one merged message after the other."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._open: dict[str, str] = {}
        """The places of the calls that the next message must answer, by id."""

    def ask(self, message: Sequence[_Placed]) -> list[_Block]:
        on_server: dict[str, str] = {}
        for place, _, block in message:
            if block["type"] == "tool_use" or block["type"] in _SERVER_CALLS:
                if block["id"] in self._seen:
                    raise InvalidRequest(f"{place}: the id {block['id']!r} is used by an earlier call")
                self._seen.add(block["id"])
                (self._open if block["type"] == "tool_use" else on_server)[block["id"]] = place
            elif block["type"] != "text" and not on_server.pop(block["tool_use_id"], None):
                raise InvalidRequest(f"{place}: {block['tool_use_id']!r} is not a server call of this message")
        for call_id, place in on_server.items():
            raise InvalidRequest(f"{place}: the server call {call_id!r} has no result in the same message")
        return [each.block for each in message]

    def answer(self, message: Sequence[_Placed]) -> list[_Block]:
        """The message's blocks, with the results in the order of the calls."""
        results: dict[str, _Block] = {}
        others: list[_Block] = []
        for place, _, block in message:
            if block["type"] != "tool_result":
                others.append(block)
            elif (call_id := block["tool_use_id"]) not in self._open:
                raise InvalidRequest(f"{place}: {call_id!r} is not a call of the message before")
            elif call_id in results:
                raise InvalidRequest(f"{place}: the call {call_id!r} has a result already")
            elif others:
                raise InvalidRequest(f"{place}: results must come before all other content")
            else:
                results[call_id] = block
        asked, self._open = self._open, {}
        for call_id, place in asked.items():
            if call_id not in results:
                raise InvalidRequest(f"{place}: the call {call_id!r} has no result in the next message")
        return [results[call_id] for call_id in asked] + others
