"""Result budget: the model gets the head and tail of an oversized result, before it has seen any of it."""

from itertools import takewhile

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.transcript import blocks_of, result_content, text_and_images
from turnfleet_worker.context.items import Answer, Item
from turnfleet_worker.context.size import MEDIA_TOKENS, has_media, head, tail
from turnfleet_worker.context.window import Window
from turnfleet_worker.options import Compaction

STAGE = "budget"
_LEAST_TOKENS = 150


def result_tokens(window: Window, options: Compaction) -> int:
    return max(_LEAST_TOKENS, options.result_tokens or window.scaled(12_500))


def plan(items: list[Item], window: Window, options: Compaction) -> records.Edited | None:
    """Not only of the last item: a turn that was stopped may have left results that nobody has looked at."""
    previews: dict[int, str] = {}
    for item in takewhile(lambda item: not item.accepted, reversed(items)):
        if item.answers and all(answer.edited_by in ("", "hook") for answer in item.answers):
            previews |= _previews(item, window, options)
    return records.Edited(STAGE, results=previews) if previews else None


def _previews(item: Item, window: Window, options: Compaction) -> dict[int, str]:
    most = _fair_share(item.answers, result_tokens(window, options), options.reply_tokens or window.scaled(50_000))
    allowed = most + _LEAST_TOKENS  # not for the sake of a few tokens, as the note takes some
    if all(answer.tokens <= allowed for answer in item.answers):
        return {}
    # One image always passes, or in a small window not even `read_result` could show it.
    return {
        answer.number: _preview(answer, block, most)
        for answer, block in zip(item.answers, blocks_of(item.user), strict=True)
        if answer.tokens > allowed + MEDIA_TOKENS * has_media(bytes(block))
    }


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
    first, last = len(start), len(text) - len(end)
    left_out = [f"characters {first} to {last} of {len(text)}"] * (first < last)
    left_out += [f"{len(images)} images"] * bool(images)
    note = f"[… Left out: {' and '.join(left_out)}. Use read_result with id {answer.number} to read or search them. …]"
    return f"{start}\n{note}\n{end}" if left_out else text
