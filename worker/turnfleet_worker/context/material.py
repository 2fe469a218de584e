"""A stretch of the history as plain text, for a summariser. Images and thinking are left out."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from turnfleet_broker import records
from turnfleet_broker.records import encode
from turnfleet_broker.transcript import THINKING, blocks_of, read_block, result_content, text_and_images
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.size import estimate, head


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


def take_part(waiting: deque[str], tokens: int) -> list[str]:
    """The next passages, up to that size. Only one that is larger by itself is cut, and its rest comes next."""
    part, room = [], tokens
    while waiting and (room := room - estimate(encode(waiting[0]))) >= 0:
        part.append(waiting.popleft())
    if not part:
        part.append(head(waiting[0], tokens))
        waiting[0] = waiting[0][len(part[0]) :]
    return part


def _lines(item: Item) -> Iterator[str]:
    for raw in blocks_of(item.reply) if item.reply else ():
        block = read_block(raw)
        if block.type == "text":
            yield f"ASSISTANT: {block.text}"
        elif block.type.endswith("tool_use"):
            yield f"ASSISTANT CALLS {block.name}: {bytes(block.input).decode()}"
        elif block.type not in THINKING:  # such as what a server tool has fetched
            yield f"{block.type.upper()}: {_readable(msgspec.json.decode(raw))}"
    speaker = {"input": "USER", "note": "NOTE"}.get(item.kind, "SUMMARY OF EARLIER PARTS")
    for position, raw in enumerate(blocks_of(item.user) if item.user else ()):
        if item.answers:
            answer, (text, images) = item.answers[position], text_and_images(result_content(raw))
            yield f"RESULT {answer.number} OF {answer.name} ({answer.outcome}): {text}{' [image]' * len(images)}"
        else:
            yield f"{speaker}: {_readable(msgspec.json.decode(raw))}"


def _readable(value: Any) -> str:
    """The text in blocks of any kind, at any depth."""
    match value:
        case str():
            return value
        case list():
            return "\n".join(map(_readable, value))
        case {"type": "text", "data": str(text)}:
            return text
        case dict():
            found = (_readable(value.get(name)) for name in ("title", "url", "text", "stdout", "source", "content"))
            return " ".join(filter(None, found)) or f"[{value.get('media_type') or value.get('type')}]"
    return ""
