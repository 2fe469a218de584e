"""Collapse: replaces the oldest spans of rounds by a digest each. They are made ahead of need."""

from turnfleet_broker import records
from turnfleet_worker.context import autocompact
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.size import estimate

STAGE = "collapse"
_SPAN_SHARE = 0.25
_INTRODUCTION = "[A digest of earlier work in this conversation, which it replaces. It is a record, not a new request.]"


def plan(outline: Outline, trigger: str, digests: list[records.Span]) -> None:
    """Snip may have dropped what a digest stands for. Then the digest would free nothing, or bring that back."""
    spans = []
    for digest in digests:
        items = outline.within(digest.first, digest.last)
        writes = [answer.verdict for item in items for answer in item.answers if answer.had_effect]
        parts = (_INTRODUCTION, digest.text, autocompact.listing(writes, len(writes), outline.window.scaled(2_000)))
        span = records.Span(digest.first, digest.last, "\n".join(filter(None, parts)))
        if digest.first > outline.forgotten_to and outline.weigh(items) > estimate(span.text.encode()):
            outline.remove(span)
            spans.append(span)
    outline.add(STAGE, trigger, spans)


def digested_to(outline: Outline, digests: list[records.Span]) -> int:
    """The last item for which there is a digest, in use or waiting."""
    in_use = [item.number for item in outline.old if item.kind in (STAGE, autocompact.STAGE)]
    return max([*in_use, *(digest.last for digest in digests)], default=0)


def next_span(outline: Outline, digests: list[records.Span]) -> list[Item]:
    """The oldest items that have no digest, if they are enough for one."""
    done = max(digested_to(outline, digests), outline.forgotten_to)
    span, tokens = [], 0
    for item, following in zip(outline.old, outline.items[1:], strict=False):
        if item.number > done:
            span.append(item)
            tokens += outline.weigh([item])
            may_end = not following.joined and item.number != outline.request
            if may_end and tokens >= _SPAN_SHARE * outline.window.threshold:
                return span
    return []
