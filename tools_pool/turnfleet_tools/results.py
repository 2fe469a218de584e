"""Turns whatever a tool returned into `tool_result` content that the API accepts."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import InvalidRequest, TurnfleetError
from turnfleet_broker.media import MAX_IMAGE_BYTES, MAX_IMAGES
from turnfleet_tools import pydantic_models
from turnfleet_tools.failures import describe_failure
from turnfleet_tools.images import fit_image

MAX_RESULT_BYTES = 32 * 2**20
NO_OUTPUT = "(no output)"

_ALL_IMAGES_BYTES = MAX_RESULT_BYTES // 2  # base64 adds a third, and the text needs room too
_BINARY = (bytes, bytearray, memoryview)
_TOO_LARGE = f"the result is over {MAX_RESULT_BYTES // 2**20} MB"


class UnusableResult(TurnfleetError):
    """The tool ran, but what it returned cannot be shown to the model."""


@dataclass(frozen=True, slots=True)
class Image:
    """The bytes of a JPEG, PNG, GIF or WebP file. Return one from a tool, alone or in a list with other values."""

    data: bytes = field(repr=False)


def encode_result(value: object) -> bytes:
    """The JSON for a result's `content`: a string, or a list of text and image blocks. Raises `UnusableResult`."""
    try:
        encoded = msgspec.json.encode(_content(value))
    except UnusableResult:
        raise
    except RecursionError:
        raise UnusableResult("the result contains itself or is nested too deeply") from None
    except UnicodeDecodeError:
        raise UnusableResult(
            "the result holds bytes that are not UTF-8 text; return a picture as an Image, alone or in a flat list"
        ) from None
    except Exception as error:  # Encoding runs the user's code too: serializers, properties, iterators.
        raise UnusableResult(f"the result cannot be encoded as JSON ({describe_failure(error)})") from error
    if len(encoded) > MAX_RESULT_BYTES:
        raise UnusableResult(_TOO_LARGE)
    return encoded


def _content(value: object) -> str | list[dict[str, Any]]:
    if isinstance(value, Image):
        value = [value]
    if not (isinstance(value, list | tuple) and (images := sum(isinstance(item, Image) for item in value))):
        return _text(value) or NO_OUTPUT
    blocks, seen = [], 0
    for item in value:
        if not isinstance(item, Image):
            blocks += [_text_block(text)] if (text := _text(item)) else []
        elif (seen := seen + 1) <= MAX_IMAGES:
            blocks += _image_blocks(item, min(MAX_IMAGE_BYTES, _ALL_IMAGES_BYTES // min(images, MAX_IMAGES)))
    if images > MAX_IMAGES:
        blocks.append(_text_block(f"[Only the first {MAX_IMAGES} of {images} images are shown.]"))
    return blocks


def _image_blocks(image: Image, max_bytes: int) -> list[dict[str, Any]]:
    if not isinstance(image.data, _BINARY):
        raise UnusableResult(f"an Image takes the bytes of a file, not {type(image.data).__name__}")
    try:
        data, media_type, remark = fit_image(bytes(image.data), max_bytes)
    except InvalidRequest as error:
        return [_text_block(f"[An image is left out here: {error}.]")]
    block = {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}  # msgspec: base64
    return [block, _text_block(remark)] if remark else [block]


def _text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _text(value: object) -> str:
    """The value as text; empty if there is nothing to see."""
    if isinstance(value, str):
        text = str.__str__(value)  # msgspec refuses subclasses.
    elif isinstance(value, _BINARY):
        text = str(value, "utf-8")
    elif value is None:
        return ""
    else:
        return msgspec.json.encode(to_jsonable(value)).decode()
    if len(text) > MAX_RESULT_BYTES:
        raise UnusableResult(_TOO_LARGE)
    return "" if text.isspace() else clean_text(text)


def to_jsonable(value: object, *, order: Literal["deterministic"] | None = None) -> Any:
    """The value as dicts, lists, numbers and clean text."""
    # Bytes are passed through: msgspec would write base64, which a model cannot read.
    return _cleaned(msgspec.to_builtins(value, builtin_types=_BINARY, enc_hook=_simplify, order=order))


def _simplify(value: object) -> object:
    """Take a value that msgspec does not know a step closer to JSON."""
    if pydantic_models.is_model(type(value)):
        return pydantic_models.dump(value)
    match value:
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case msgspec.Raw():
            return msgspec.json.decode(value)
        case os.PathLike():
            return os.fspath(value)
        case Mapping():
            return dict(value)
        case Collection():
            return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _cleaned(value: object) -> object:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict):
        return {_key(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    if isinstance(value, _BINARY):
        return clean_text(str(value, "utf-8"))
    return value


def _key(key: object) -> str:
    cleaned = _cleaned(key)
    return cleaned if isinstance(cleaned, str) else msgspec.json.encode(cleaned).decode()


def has_image(value: object) -> bool:
    return isinstance(value, Image) or (
        isinstance(value, list | tuple) and any(isinstance(each, Image) for each in value)
    )
