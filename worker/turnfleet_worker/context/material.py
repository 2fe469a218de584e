"""A stretch of the history as plain text, for a summariser. Images and thinking are left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from turnfleet_broker import records
from turnfleet_broker.transcript import blocks_of, read_block, result_content, text_and_images
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.size import estimate, head

if TYPE_CHECKING:
    pass


def passages(items: Iterable[Item], known: list[records.Span]) -> Iterator[str]:
    """One for each item, except that a summary in `known` stands for the items that it covers."""
    covered_to = 0
    for item in items:
        if item.number <= covered_to:
            continue
        if span := next((span for span in known if span.first <= item.number <= span.last), None):
            covered_to = span.last
            yield f"SUMMARY OF EARLIER PARTS: {span.text}"
        else:
            yield "\n".join(_lines(item))


def parts(texts: Iterable[str], tokens: int) -> Iterator[str]:
    """Joined up to that size. Only a passage that is larger by itself is cut, and then all its pieces are given."""
    part: list[str] = []
    size = 0
    for text in texts:
        weight = estimate(text.encode())
        if part and size + weight > tokens:
            yield "\n\n".join(part)
            part, size = [], 0
        if weight <= tokens:
            part.append(text)
            size += weight
            continue
        start = 0
        while start < len(text):
            piece = head(text[start : start + 4 * tokens], tokens)
            start += len(piece)
            yield piece
    if part:
        yield "\n\n".join(part)


def _lines(item: Item) -> Iterator[str]:
    for raw in blocks_of(item.reply) if item.reply else ():
        block = read_block(raw)
        if block.type == "text":
            yield f"ASSISTANT: {block.text}"
        elif block.type.endswith("tool_use"):
            yield f"ASSISTANT CALLS {block.name}: {bytes(block.input).decode()}"
    speaker = {"input": "USER", "note": "NOTE"}.get(item.kind, "SUMMARY OF EARLIER PARTS")
    for position, raw in enumerate(blocks_of(item.user) if item.user else ()):
        if item.answers:
            answer, (text, images) = item.answers[position], text_and_images(result_content(raw))
            yield f"RESULT {answer.number} OF {answer.name} ({answer.outcome}): {text}{' [image]' * len(images)}"
        else:
            yield f"{speaker}: {_readable(msgspec.json.decode(raw))}"


def _readable(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"source": {"type": "text", "data": str(text)}}:
            return text
        case {"content": list(inner)} | {"source": {"content": list(inner)}}:
            return "\n".join(_readable(each) for each in inner if isinstance(each, dict))
    return f"[{block.get('type')}]"
