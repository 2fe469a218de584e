"""Collapse: replaces the oldest spans of rounds by a digest each. They are made ahead of need."""

from __future__ import annotations

from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.outline import Outline

if TYPE_CHECKING:
    pass


STAGE = "collapse"
_SPAN_SHARE = 0.25
_INTRODUCTION = "[A digest of earlier work in this conversation, which it replaces. It is a record, not a new request.]"


def plan(outline: Outline, trigger: str, digests: list[records.Span]) -> None:
    spans = [records.Span(each.first, each.last, f"{_INTRODUCTION}\n{each.text}") for each in digests]
    for span in spans:
        outline.remove(span)
    outline.add(STAGE, trigger, spans)


def next_span(outline: Outline, digests: list[records.Span]) -> list[Item]:
    """The oldest items that have no digest, if they are enough for one."""
    done = max((each.last for each in digests), default=0)
    done = max(done, *(item.number for item in outline.old if item.kind in (STAGE, "autocompact")), 0)
    span, tokens = [], 0
    for item, following in zip(outline.old, outline.items[1:], strict=False):
        if item.number > done:
            span.append(item)
            tokens += outline.weigh([item])
            if (
                tokens >= _SPAN_SHARE * outline.window.threshold
                and not following.joined
                and item.number != outline.request
            ):
                return span
    return []
