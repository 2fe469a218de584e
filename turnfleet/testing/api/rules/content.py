"""Rules that each content block must keep by itself. Unknown block types pass."""

import re

from ..errors import Rejected
from ..params import Params, as_blocks
from ..wire import Json
from .images import check_images

MAX_MESSAGES = 100_000

_CALL_ID = re.compile(r"^[a-zA-Z0-9_-]+$")
_REQUIRED_FIELDS: dict[str, tuple[tuple[str, type], ...]] = {
    "text": (("text", str),),
    "image": (("source", dict),),
    "document": (("source", dict),),
    "thinking": (("thinking", str), ("signature", str)),
    "redacted_thinking": (("data", str),),
    "tool_use": (("id", str), ("name", str), ("input", dict)),
    "server_tool_use": (("id", str),),
    "tool_result": (("tool_use_id", str),),
}
_ONLY_IN_ROLE = {
    "image": "user",
    "document": "user",
    "tool_result": "user",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
    "tool_use": "assistant",
    "server_tool_use": "assistant",
    "tool_addition": "system",
    "tool_removal": "system",
}


def check_content(params: Params) -> None:
    if not params.messages:
        raise Rejected("messages: at least one message is required")
    if len(params.messages) > MAX_MESSAGES:
        raise Rejected(f"messages: at most {MAX_MESSAGES} messages are allowed")
    images: list[tuple[str, Json]] = []
    for j, block in enumerate(as_blocks(params.system)):
        if block.get("type") != "text":
            raise Rejected(f"system.{j}.type: Input should be 'text'")
        _check_block(block, "system", f"system.{j}", images)
    for i, message in enumerate(params.messages):
        if not message.content:
            raise Rejected(f"messages.{i}: all messages must have non-empty content")
        for j, block in enumerate(as_blocks(message.content)):
            _check_block(block, message.role, f"messages.{i}.content.{j}", images)
    check_images(images)


def _check_block(block: Json, role: str, path: str, images: list[tuple[str, Json]]) -> None:
    kind = block.get("type")
    if not isinstance(kind, str):
        raise Rejected(f"{path}.type: Field required")
    for name, expected in _REQUIRED_FIELDS.get(kind, ()):
        if not isinstance(block.get(name), expected):
            raise Rejected(f"{path}.{kind}.{name}: Input should be a valid {expected.__name__}")
    if _ONLY_IN_ROLE.get(kind, role) != role:
        raise Rejected(f"{path}: `{kind}` blocks can only be in `{_ONLY_IN_ROLE[kind]}` messages")

    if kind == "text":
        _check_text(block["text"], section=path.partition(".")[0])
    elif kind == "tool_result":
        _check_result(block, path, images)
    elif kind == "tool_use" and not _CALL_ID.fullmatch(block["id"]):
        raise Rejected(f"{path}.tool_use.id: String should match pattern '{_CALL_ID.pattern}'")
    elif kind == "image":
        images.append((path, block["source"]))


def _check_text(text: str, section: str) -> None:
    if not text:
        raise Rejected(f"{section}: text content blocks must be non-empty")
    if text.isspace():
        raise Rejected(f"{section}: text content blocks must contain non-whitespace text")


def _check_result(result: Json, path: str, images: list[tuple[str, Json]]) -> None:
    content = result.get("content")
    failed = result.get("is_error") or result.get("status") == "failed"
    if "status" in result and "is_error" in result:
        raise Rejected(f"{path}.tool_result: `status` and `is_error` cannot be sent together")
    if failed and not content:
        raise Rejected(f"{path}.tool_result: content cannot be empty if `is_error` is true")
    if content is None or isinstance(content, str):
        return
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise Rejected(f"{path}.tool_result.content: Input should be a string or a list of content blocks")
    for k, block in enumerate(content):
        _check_block(block, "user", f"{path}.tool_result.content.{k}", images)
        if failed and block["type"] != "text":
            raise Rejected(f"{path}.tool_result: all content must be type `text` if `is_error` is true")
