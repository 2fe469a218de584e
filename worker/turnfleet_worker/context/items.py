"""The pieces of a history. A snapshot holds thousands, so they are Structs, which load faster than dataclasses."""

import math
import zlib
from collections.abc import Callable

from msgspec import Struct, field

from turnfleet_broker.records import Edited, encode
from turnfleet_broker.results import Outcome
from turnfleet_broker.transcript import THINKING, Block, blocks_of, message, read_block, text_block, tool_result
from turnfleet_worker.context.size import estimate

_INPUT_BYTES = 160
VERDICTS: dict[Outcome, str] = {
    "ok": "succeeded",
    "error": "failed",
    "timeout": "timed out",
    "interrupted": "was interrupted",
    "not_run": "did not run",
    "unknown": "has an unknown outcome",
}


class Answer(Struct, array_like=True, gc=False):
    """What is known of one result, whatever becomes of its content."""

    number: int
    """Of the log entry that holds it whole."""
    name: str
    input: str
    """Shortened, but different for different inputs."""
    use_id: str
    outcome: Outcome
    write: bool
    tokens: int
    edited_by: str = ""
    """The stage that last replaced its content."""

    @property
    def had_effect(self) -> bool:
        """Or may have had."""
        return self.write and self.outcome != "not_run"

    @property
    def verdict(self) -> str:
        return f"the call {self.name}({self.input}) {VERDICTS[self.outcome]}"


class Item(Struct, array_like=True, gc=False):
    """The unit of editing. A round holds a reply and its results, so no edit can part them."""

    number: int
    """Of the log entry that began it. Numbers rise along the history."""
    kind: str
    """`input`, `note` or `round`; or the stage that put it in the place of others."""
    reply: bytes = b""
    """The encoded assistant message, if there is one."""
    user: bytes = b""
    """The encoded user message that follows, if there is one."""
    answers: list[Answer] = field(default_factory=list)
    tokens: int = 0
    thinks: bool = False
    joined: bool = False
    """It holds the result of a server tool that the item before it called, so the two cannot be parted."""
    accepted: bool = False
    """All of it has been in a request that the API took."""

    @classmethod
    def of_text(cls, number: int, kind: str, *texts: str) -> "Item":
        user = message("user", map(text_block, texts))
        return cls(number, kind, user=user, tokens=estimate(user))

    def replace_results(self, texts: dict[int, str], stage: str) -> None:
        blocks: list[bytes] = list(map(bytes, blocks_of(self.user)))
        for position, answer in enumerate(self.answers):
            if (text := texts.get(answer.number)) is not None:
                blocks[position] = tool_result(answer.use_id, answer.outcome, encode(text))
                self.tokens -= answer.tokens
                answer.tokens, answer.edited_by = estimate(blocks[position]), stage
                self.tokens += answer.tokens
        self.user = message("user", blocks)

    def drop_blocks(self, unwanted: Callable[[Block], bool]) -> None:
        kept = [(raw, block) for raw in blocks_of(self.reply) if not unwanted(block := read_block(raw))]
        self.thinks = any(block.type in THINKING for _, block in kept)
        if all(block.type in THINKING for _, block in kept):
            kept, self.thinks = [], False
        self.reply = message("assistant", [raw for raw, _ in kept]) if kept else b""
        self.tokens = estimate(self.reply) + sum(answer.tokens for answer in self.answers)


def edited(items: list[Item], edit: Edited) -> tuple[list[Item], bool]:
    """The items that remain, and whether any thinking among them now follows something that has changed."""
    kept: list[Item] = []
    spans, changed, unbinds = sorted(edit.spans, key=lambda span: -span.last), False, False

    def close_spans(before: float) -> None:
        while spans and spans[-1].last < before:
            if (span := spans.pop()).text:
                kept.append(Item.of_text(span.last, edit.stage, span.text))
                kept[-1].accepted = True  # ours, and plain text

    for item in items:
        close_spans(item.number)
        if spans and spans[-1].first <= item.number != edit.keep:
            changed = True
            continue
        unbinds |= changed and item.thinks
        if any(answer.number in edit.results for answer in item.answers):
            item.replace_results(edit.results, edit.stage)
            changed = True
        kept.append(item)
    close_spans(math.inf)
    return kept, unbinds


def shortened(call_input: bytes) -> str:
    if len(call_input) <= _INPUT_BYTES:
        return call_input.decode()
    return f"{call_input[:_INPUT_BYTES].decode(errors='ignore')}… #{zlib.crc32(call_input):08x}"
