"""Content that the API rejects, or that the model refuses, is set aside. Else it would fail every later turn."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_worker.context.items import Item
from turnfleet_worker.context.size import has_media
from turnfleet_worker.loop.actions import Action, Log
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.loop.slices import PerTurn, on
from turnfleet_worker.loop.turn import end, go_on

if TYPE_CHECKING:
    from turnfleet_worker.agent import Agent
    from turnfleet_worker.loop.state import State


STAGE = "set_aside"
_MAX_PER_TURN = 25
_MESSAGE_INDEX = re.compile(r"messages\.(\d+)")
_ABOUT_MEDIA = re.compile(r"image|document|pdf", re.IGNORECASE)
_ABOUT_CONTENT = re.compile(r": messages\b|content", re.IGNORECASE)


@dataclass(slots=True)
class Rejections(PerTurn):
    count: int = 0

    @on(records.Transition)
    def count_one(self, record: records.Transition, state: State) -> None:
        self.count += record.name == STAGE


def recover(state: State, agent: Agent) -> list[Action] | None:
    step = state.step
    if step.cause == Cause.REFUSAL:
        edit = set_aside(unaccepted(state), "the model refused to answer it")
        return [Log(edit, reason=step.detail), *end(state, "refused", step.detail)]
    if step.cause != Cause.REJECTED or state.rejections.count >= _MAX_PER_TURN:
        return None
    items, whole = _suspects(state)
    if not items:
        return None
    logged = Log(set_aside(items, "the API rejected it", whole), reason=step.detail)
    if any(item.number == state.turn.number for item in items):  # the request itself is gone
        return [logged, *end(state, "failed", step.detail)]
    return [logged, *go_on(records.Transition(STAGE), f"Content was set aside: {step.detail}")]


def unaccepted(state: State) -> list[Item]:
    """What callers and tools have added since the API last took a request."""
    return [item for item in state.history.unaccepted() if _has_content(item)]


def set_aside(items: list[Item], why: str, whole: bool = False) -> records.Edited:
    """Of a round only the results go, unless `whole`. That a write was made stays either way."""
    spans: list[records.Span] = []
    results: dict[int, str] = {}
    for item in items:
        if item.answers and not whole:
            results |= {each.number: f"[This result was removed, as {why}; {each.verdict}.]" for each in item.answers}
        else:
            writes = "".join(f"; {each.verdict}" for each in item.answers if each.write)
            spans.append(records.Span(item.number, item.number, f"[A message was removed here, as {why}{writes}.]"))
    return records.Edited(STAGE, tuple(spans), results)


def _suspects(state: State) -> tuple[list[Item], bool]:
    """The least that may be at fault, and whether that includes a reply."""
    detail, items = state.step.detail, state.history.items
    if named := _MESSAGE_INDEX.search(detail):
        owners = [(item, part is item.reply) for item in items for part in (item.reply, item.user) if part]
        for item, is_reply in owners[int(named[1]) :][:1]:
            if item.kind != STAGE:
                return [item], is_reply or not _has_content(item)
    if _ABOUT_MEDIA.search(detail) and (media := [item for item in items if has_media(item.user)]):
        fresh = [item for item in media if not item.accepted]
        too_many = "many" in detail or not fresh
        return media[: (len(media) + 1) // 2] if too_many else fresh, False
    # The fault may as well be in the agent's options, so a turn's own content goes only if the API blames content.
    fresh = unaccepted(state)
    earlier = [item for item in fresh if item.number < state.turn.number]
    return earlier or (fresh if _ABOUT_CONTENT.search(detail) else []), False


def _has_content(item: Item) -> bool:
    return item.kind in ("input", "note") or any(answer.edited_by != STAGE for answer in item.answers)
