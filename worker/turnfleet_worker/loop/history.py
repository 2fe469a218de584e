"""The messages of the next request. Whatever the log holds, they are ones that the API accepts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.records import CallEnded, encode
from turnfleet_broker.results import ENDINGS
from turnfleet_broker.transcript import (
    INTERRUPTED,
    THINKING,
    blocks_of,
    call_id,
    message,
    read_block,
    result_block,
    split_blocks,
    text_block,
)
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

_NO_RESULT = Raw(encode(ENDINGS["unknown"] % "no result was recorded"))


@dataclass(slots=True)
class Item:
    """The unit of editing. A round holds a reply and its results, so no edit can part them."""

    number: int
    """Of the log entry that began it."""
    kind: Literal["input", "note", "round"]
    reply: bytes = b""
    """The encoded assistant message, if there is one."""
    user: bytes = b""
    """The encoded user message that follows, if there is one."""
    thinks: bool = False
    set_aside: bool = False


@dataclass(slots=True)
class History:
    items: list[Item] = field(default_factory=list)
    accepted: int = 0
    """Items up to this number have been in a request that the API took."""
    use_ids: set[str] = field(default_factory=set)
    _notes: list[Item] = field(default_factory=list)
    """They wait for the next request, so that none lands among content that has been sent."""
    _uses: dict[str, str] = field(default_factory=dict)
    _results: dict[str, bytes] = field(default_factory=dict)

    def messages(self) -> Iterator[bytes]:
        for item in self.items:
            if item.reply:
                yield item.reply
            if item.user:
                yield item.user

    @on(records.TurnStarted)
    def add_input(self, record: records.TurnStarted, state: State) -> None:
        self.prepare(record, state)
        self.items.append(Item(state.number, "input", user=b'{"role":"user","content":%b}' % record.content))

    @on(records.Note, records.LateResult)
    def add_note(self, record: records.Note | records.LateResult, state: State) -> None:
        text = record.text if isinstance(record, records.Note) else record.note
        self._notes.append(Item(state.number, "note", user=message("user", [text_block(text)])))

    @on(records.StepStarted)
    def prepare(self, record: object, state: State) -> None:
        self._close_round()
        self.items += self._notes
        self._notes.clear()

    @on(records.Replied)
    def add_reply(self, record: records.Replied, state: State) -> None:
        if self.items and record.stop_reason != INTERRUPTED:
            self.accepted = state.number - 1
        raws = split_blocks(record.content)
        blocks = state.step.blocks
        # The API sends blank text, and then refuses to get it back.
        kept = [raw for raw, block in zip(raws, blocks, strict=True) if block.type != "text" or block.text.strip()]
        thoughts = sum(block.type in THINKING for block in blocks)
        if len(kept) > thoughts:
            self.items.append(Item(state.number, "round", message("assistant", kept), thinks=thoughts > 0))
        uses = [block.id for block in blocks if block.type == "tool_use"]
        self._uses = {call_id(record.attempt, position): use_id for position, use_id in enumerate(uses)}
        self.use_ids.update(uses)
        self._close_if_answered()

    @on(CallEnded)
    def add_result(self, record: CallEnded, state: State) -> None:
        if record.call in self._uses or record.call.startswith(f"{state.step.attempt}."):
            self._results.setdefault(record.call, result_block(record))
            self._close_if_answered()

    @on(records.Pinned, records.ThinkingStripped)
    def strip_thinking(self, record: object, state: State) -> None:
        """A thinking block is bound to all that came before it, so every edit ends here."""
        for item in self.items:
            if item.thinks:
                kept = [raw for raw in blocks_of(item.reply) if read_block(raw).type not in THINKING]
                item.reply, item.thinks = message("assistant", kept), False

    @on(records.SetAside)
    def set_aside(self, record: records.SetAside, state: State) -> None:
        for item in self.items:
            if item.number not in record.items:
                continue
            if item.kind == "round" and item.user and not item.set_aside:  # first only its results
                uses = (read_block(raw).tool_use_id for raw in blocks_of(item.user))
                note = Raw(encode(record.note))
                item.user = message("user", [result_block(CallEnded("", "", use, "ok", note)) for use in uses])
            else:
                item.kind, item.reply, item.thinks = "note", b"", False
                item.user = message("user", [text_block(record.note)])
            item.set_aside = True
        self.strip_thinking(record, state)

    def _close_if_answered(self) -> None:
        if self._uses and len(self._results) >= len(self._uses):
            self._close_round()

    def _close_round(self) -> None:
        if self._uses:
            self.items[-1].user = message(
                "user",
                [
                    self._results.get(call) or result_block(CallEnded(call, "", use_id, "unknown", _NO_RESULT))
                    for call, use_id in self._uses.items()
                ],
            )
        self._uses, self._results = {}, {}
