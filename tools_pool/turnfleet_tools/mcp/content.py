"""Turns a server's result into what a tool returns."""

import base64
import json

from mcp import types

from turnfleet_tools.context import ToolError
from turnfleet_tools.results import Image


def value_of(result: types.CallToolResult) -> str | list[str | Image]:
    """Raises `ToolError` if the server says that the call failed."""
    parts = [_part(block) for block in result.content]
    if result.structured_content is not None and not _repeats(result.structured_content, result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        raise ToolError("\n".join(texts).strip() or "The tool failed, and did not say why.")
    return "\n".join(texts) if len(texts) == len(parts) else parts


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.data)
        case types.AudioContent():
            return f"[Audio ({block.mime_type}) is left out here.]"
        case types.ResourceLink():
            return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[{resource.uri}]\n{resource.text}"
    if (resource.mime_type or "").startswith("image/"):
        return _image(resource.blob)
    return f"[{resource.uri} ({resource.mime_type or 'binary'}) is left out here.]"


def _image(data: str) -> str | Image:
    try:
        return Image(base64.b64decode(data))
    except ValueError:
        return "[An image is left out here: it is not valid base64.]"


def _repeats(structured: object, blocks: list[types.ContentBlock]) -> bool:
    """Most servers say everything twice, and SDKs wrap a bare value as `{"result": value}`."""
    texts = [block.text for block in blocks if isinstance(block, types.TextContent)]
    if len(texts) < len(blocks):
        return True  # beside media, it is as a rule the same media in base64
    values = [*map(_parsed, texts)]
    said = [*texts, *values, texts, values]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return bool(texts) and any(value in said for value in (structured, *wrapped))


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
