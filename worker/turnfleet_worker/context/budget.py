"""Result budget: the model gets the head and tail of an oversized result, before it has seen any of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.transcript import blocks_of, result_content, text_and_images
from turnfleet_worker.context.items import Answer, Item
from turnfleet_worker.context.size import head, tail
from turnfleet_worker.context.window import Window
from turnfleet_worker.options import Compaction

if TYPE_CHECKING:
    pass


STAGE = "budget"
_LEAST_TOKENS = 150


def result_tokens(window: Window, options: Compaction) -> int:
    return max(_LEAST_TOKENS, options.result_tokens or window.scaled(12_500))


def plan(item: Item, window: Window, options: Compaction) -> records.Edited | None:
    if item.accepted or any(answer.edited_by for answer in item.answers):
        return None
    most = _fair_share(item.answers, result_tokens(window, options), options.reply_tokens or window.scaled(50_000))
    # Not for the sake of a few tokens, as the note takes some.
    if not (over := {position for position, each in enumerate(item.answers) if each.tokens > most + _LEAST_TOKENS}):
        return None
    blocks = blocks_of(item.user)
    previews = {item.answers[each].number: _preview(item.answers[each], blocks[each], most) for each in over}
    return records.Edited(STAGE, results=previews)


def _fair_share(answers: list[Answer], each: int, together: int) -> int:
    """The largest cap that keeps the sum within `together`: small results stay whole, and the rest share alike."""
    for index, tokens in enumerate(sorted(answer.tokens for answer in answers)):
        share = together // (len(answers) - index)
        if min(tokens, each) > share:
            return max(_LEAST_TOKENS, share)
        together -= min(tokens, each)
    return each


def _preview(answer: Answer, block: Raw, tokens: int) -> str:
    text, images = text_and_images(result_content(block))
    start = head(text, tokens * 2 // 3)
    end = tail(text[len(start) :], tokens // 4)
    left_out = f"characters {len(start)} to {len(text) - len(end)} of {len(text)}"
    left_out += f", and {len(images)} images," * bool(images)
    note = f"[… {left_out} are left out. Use read_result with id {answer.number} to read or search them. …]"
    return f"{start}\n{note}\n{end}"
