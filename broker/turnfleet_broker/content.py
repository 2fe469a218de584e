"""Checks content before it is stored, since the API would reject it in every later request of the conversation."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from turnfleet_broker.errors import InvalidRequest, TooLarge
from turnfleet_broker.media import check_image, check_pdf

MAX_INPUT_BYTES = 32 * 2**20

_RESERVED_BLOCKS = frozenset({"tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use"})
_TOO_LARGE = f"the input is over {MAX_INPUT_BYTES // 2**20} MB"

_Block = dict[str, Any]


def clean_text(text: str) -> str:
    r"""Show NUL as ␀, and a lone surrogate, which UTF-8 cannot hold, as its escape: \ud83d."""
    text = text.replace("\0", "\N{SYMBOL FOR NULL}")
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def is_clean_text(value: object) -> bool:
    return isinstance(value, str) and clean_text(value) == value


@contextmanager
def refusing_at(place: str) -> Iterator[None]:
    """Begin the message of an `InvalidRequest` with the place of the fault."""
    try:
        yield
    except InvalidRequest as error:
        raise type(error)(f"{place}: {error}") from None


def encode_input(input: str | Sequence[Mapping[str, Any]]) -> bytes:
    """Return the JSON list of content blocks for a user message, or raise `InvalidRequest`."""
    try:
        encoded = msgspec.json.encode(_text_input(input) if isinstance(input, str) else _block_input(input))
    except UnicodeEncodeError:
        raise InvalidRequest("the input holds a lone surrogate, which is not valid Unicode") from None
    except (TypeError, RecursionError) as error:
        raise InvalidRequest(f"the input cannot be encoded as JSON: {error}") from None
    if len(encoded) > MAX_INPUT_BYTES:
        raise TooLarge(_TOO_LARGE)
    return encoded


def _text_input(text: str) -> list[_Block]:
    if len(text) > MAX_INPUT_BYTES:
        raise TooLarge(_TOO_LARGE)
    if not text or text.isspace():
        raise InvalidRequest("the input is empty or only whitespace")
    return [{"type": "text", "text": to_builtin(text)}]


def _block_input(input: object) -> list[_Block]:
    if not isinstance(input, Sequence) or isinstance(input, bytes | bytearray | memoryview):
        raise InvalidRequest(f"the input must be text or a list of content blocks, not {type(input).__name__}")
    if not input:
        raise InvalidRequest("the input is empty")
    # A deep copy, so that the caller's blocks stay as they are. Bytes are kept from turning into base64 text unseen.
    blocks: list[_Block] = msgspec.to_builtins(
        list(input), builtin_types=(bytes, bytearray, memoryview), str_keys=True, enc_hook=to_builtin
    )
    if _characters(blocks) > MAX_INPUT_BYTES:
        raise TooLarge(_TOO_LARGE)
    placed = _with_nested(blocks, "input")
    images = sum(block["type"] == "image" for _, block in placed)
    for place, block in placed:
        block.pop("cache_control", None)  # A request has four breakpoints, and the coordinator places them.
        with refusing_at(place):
            _check_block(block, images)
    return blocks


def to_builtin(value: object) -> object:
    if isinstance(value, str):
        return str.__str__(value)  # msgspec refuses subclasses.
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _characters(value: object) -> int:
    """A lower bound on the encoded size, found without reading any text."""
    if isinstance(value, dict):
        return sum(map(_characters, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_characters, value))
    return len(value) if isinstance(value, str | bytes) else 1


def _with_nested(blocks: Sequence[object], path: str) -> list[tuple[str, _Block]]:
    """Each block with its place, including those inside documents and search results."""
    placed = []
    for index, block in enumerate(blocks):
        place = f"{path}[{index}]"
        if not isinstance(block, dict):
            raise InvalidRequest(f"{place}: a content block must be a mapping, not {type(block).__name__}")
        if not block.get("type") or not isinstance(block["type"], str):
            raise InvalidRequest(f'{place}: the block has no "type"')
        placed.append((place, block))
        holder = {"search_result": block, "document": block.get("source")}.get(block["type"])
        if isinstance(holder, dict) and isinstance(holder.get("content"), list | tuple):
            placed += _with_nested(holder["content"], place)
    return placed


def _check_block(block: _Block, images: int) -> None:
    match block:
        case {"type": kind} if kind in _RESERVED_BLOCKS:
            raise InvalidRequest(f"a caller may not send a {kind} block")
        case {"type": "text", "text": str(text)}:
            if not text or text.isspace():
                raise InvalidRequest("the text is empty or only whitespace")
        case {"type": "text"}:
            raise InvalidRequest('a text block needs a string as its "text"')
        case {"type": "image", "source": {"type": "base64"} as source}:
            actual = check_image(_decode_base64(source.get("data")), among=images)
            if source.get("media_type") != actual:
                raise InvalidRequest(f"media_type is {source.get('media_type')!r}, but the image is {actual}")
        case {"type": "image", "source": {"type": str()}}:
            pass  # A URL or a file id, which only the API can check.
        case {"type": "image"}:
            raise InvalidRequest('an image block needs a "source" with a "type"')
        case {"type": "document", "source": {"type": "base64"} as source}:
            if source.get("media_type") != "application/pdf":
                raise InvalidRequest(f"media_type is {source.get('media_type')!r}, but a base64 document must be a PDF")
            check_pdf(_decode_base64(source.get("data")))


def _decode_base64(data: object) -> bytes:
    if not isinstance(data, str):
        raise InvalidRequest(f'"data" must be base64 text, not {type(data).__name__}')
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise InvalidRequest('"data" is not valid base64') from None
