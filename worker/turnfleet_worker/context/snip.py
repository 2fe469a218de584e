"""Snip: drops old rounds of reads that were cleared before, and turns beyond `keep_turns`."""

from turnfleet_broker import records
from turnfleet_worker.context import microcompact
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.outline import Outline

STAGE = "snip"


def is_overdue(items: list[Item], keep_turns: int) -> bool:
    """So far beyond `keep_turns` that an edit is worth the cache."""
    return sum(item.kind == "input" for item in items) > keep_turns + max(2, keep_turns // 2)


def plan(outline: Outline, trigger: str, keep_turns: int | None) -> None:
    items, spans = outline.items, []
    inputs = [item.number for item in items if item.kind == "input"]
    if keep_turns and len(inputs) > keep_turns:
        outline.forgotten_to = inputs[-keep_turns] - 1
        spans.append(records.Span(0, outline.forgotten_to))
    for item, following in zip(outline.old, items[1:], strict=False):
        spent = item.answers and all(each.edited_by == microcompact.STAGE and not each.write for each in item.answers)
        if spent and item.number > outline.forgotten_to and not (item.joined or following.joined):
            spans.append(records.Span(item.number, item.number))
    for span in spans:
        outline.remove(span)
    outline.add(STAGE, trigger, spans)
