"""The messages of the next request. Whatever the log holds, they are ones that the API accepts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnfleet_broker import records
from turnfleet_broker.records import encode
from turnfleet_broker.results import ENDINGS
from turnfleet_broker.transcript import (
    INTERRUPTED,
    THINKING,
    Block,
    blocks_of,
    call_id,
    message,
    read_blocks,
    result_block,
    split_blocks,
    text_block,
    text_of,
    tool_result,
)
from turnfleet_worker.context.items import Answer, Item, edited, shortened
from turnfleet_worker.context.size import estimate
from turnfleet_worker.loop.slices import on

if TYPE_CHECKING:
    from turnfleet_worker.loop.state import State

_Noted = records.Note | records.LateResult | records.HandedOver
_NO_RESULT = encode(ENDINGS["unknown"] % "no result was recorded")


@dataclass(slots=True)
class History:
    items: list[Item] = field(default_factory=list)
    use_ids: set[str] = field(default_factory=set)
    tokens: int = 0
    """Our estimate for all the items, and for those that the API has not counted yet."""
    unsent_tokens: int = 0
    scale: float = 1
    """The API's count over our estimate, for the last request."""
    mismatched: bool = False
    """Thinking is bound to all that came before it, and some of that has changed."""
    notes: list[str] = field(default_factory=list)
    """They wait for the next request, so that none lands among content that has been sent."""
    handed_back: str = ""
    uses: dict[str, tuple[str, str]] = field(default_factory=dict)
    results: dict[str, tuple[Answer, bytes]] = field(default_factory=dict)
    on_server: dict[str, int] = field(default_factory=dict)
    """The API's own tool calls that lack a result, each with the item that made it."""

    def messages(self) -> Iterator[bytes]:
        for item in self.items:
            if item.reply:
                yield item.reply
            if item.user:
                yield item.user

    def unaccepted(self) -> list[Item]:
        """What has come since the API last took a request, oldest first."""
        found = []
        for item in reversed(self.items):
            if item.accepted and item.kind == "round":
                break
            found += [item] * (not item.accepted)
        return found[::-1]

    def size(self, state: State, freed: int = 0) -> int:
        """The next request's tokens: what the API last counted, plus what has come since, less what has gone."""
        total = state.prefix.tokens + self.tokens - freed
        unsent = min(self.unsent_tokens, total)
        return int((total - unsent) * self.scale + unsent * min(2, max(1, self.scale)))

    @on(records.TurnStarted)
    def add_input(self, record: records.TurnStarted, state: State) -> None:
        self._close_round()
        self._drop_server_calls()
        if record.kind == "person":
            said = text_of(read_blocks(record.content))
            self._append(Item.of_text(state.number, "note", f"[{record.author}, a person, told the user:]\n{said}"))
        elif state.turn.asks_model:
            self.join(record, state)

    @on(records.TurnJoined)
    def join(self, record: records.TurnStarted | records.TurnJoined, state: State) -> None:
        user = b'{"role":"user","content":%b}' % record.content
        self._append(Item(state.number, "input", user=user, tokens=estimate(user)))
        self.notes += record.hidden

    @on(records.Commanded)
    def expand(self, record: records.Commanded, state: State) -> None:
        """The command's own text goes, and its attachments stay."""
        for item in [item for item in self.items[-2:] if item.number == state.turn.number and item.kind == "input"]:
            if record.prompt:
                item.user = message("user", [*blocks_of(item.user)[:-1], text_block(record.prompt)])
                item.tokens = estimate(item.user)
            else:
                self.items.remove(item)
        self._recount()

    @on(records.Imported)
    def add_imported(self, record: records.Imported, state: State) -> None:
        self._close_round()
        encoded = b'{"role":"%b","content":%b}' % (record.role.encode(), record.content)
        item = Item(state.number, "input", user=encoded, tokens=estimate(encoded), accepted=True)
        if record.role == "assistant":
            item.kind, item.reply, item.user = "round", encoded, b""
            for block in read_blocks(record.content):
                self._expect(record.attempt, block)
        self._append(item)

    @on(records.Note, records.LateResult, records.HandedOver)
    def add_note(self, record: _Noted, state: State) -> None:
        self.notes.append(_note(record))
        if not state.turn.id:
            self.prepare(record, state)

    @on(records.HandedOver, records.HandedBack)
    def hand_back(self, record: object, state: State) -> None:
        self.handed_back = ""
        if isinstance(record, records.HandedBack):
            note = f"\n[Their note: {record.note}]" if record.note else ""
            self.handed_back = f"[The conversation is yours again.]{note}"
            if not state.turn.id:
                self.prepare(record, state)

    @on(records.TurnEnded)
    def close_turn(self, record: records.TurnEnded, state: State) -> None:
        if not state.turn.id:
            self._close_round()
            self._drop_server_calls()
            self.prepare(record, state)

    @on(records.StepStarted)
    def prepare(self, record: object, state: State) -> None:
        self._close_round()
        if self.handed_back and not state.presence.for_the_person:  # after all that was said, which may be queued
            self.notes, self.handed_back = [*self.notes, self.handed_back], ""
        if self.notes and not self.on_server:  # until then, the API takes nothing but results
            self._append(Item.of_text(state.number, "note", *self.notes))
            self.notes.clear()

    @on(records.Replied)
    def add_reply(self, record: records.Replied, state: State) -> None:
        if record.stop_reason != INTERRUPTED:
            self._accept(record.prompt_tokens or record.usage.prompt_tokens, state)
        kept, thoughts, joined = [], 0, bool(self.on_server)
        for raw, block in zip(split_blocks(record.content), state.step.blocks, strict=True):
            if block.type == "tool_use":
                self._expect(record.attempt, block)
            elif block.type.endswith("_tool_use"):
                self.on_server[block.id] = state.number
            elif block.type == "text" and not block.text.strip():
                continue  # the API sends blank text, and then refuses to get it back
            self.on_server.pop(block.tool_use_id, None)
            thoughts += block.type in THINKING
            kept.append(raw)
        if len(kept) > thoughts:
            reply = message("assistant", kept)
            # Thinking that is not shown takes room all the same.
            tokens = max(estimate(reply), record.usage.output_tokens * bool(thoughts))
            self._append(Item(state.number, "round", reply, tokens=tokens, thinks=thoughts > 0, joined=joined))
        if record.stop_reason not in ("tool_use", "pause_turn"):
            self._drop_server_calls()
        self._close_if_answered()

    @on(records.CallEnded)
    def add_result(self, record: records.CallEnded, state: State) -> None:
        call = state.calls.by_id.get(record.call)
        if (call or record.call in self.uses) and record.call not in self.results:
            block = result_block(record)
            # Of an imported call we know nothing, so it may have been one.
            write = not call or (call.dispatched and not (call.traits and call.traits.read_only))
            answer = Answer(state.number, record.name, "", record.use_id, record.outcome, write, estimate(block))
            self.results[record.call] = answer, block
            self._close_if_answered()

    @on(records.Pinned)
    def rebase(self, record: records.Pinned, state: State) -> None:
        self.mismatched = any(item.thinks for item in self.items)

    @on(records.Edited)
    def edit(self, record: records.Edited, state: State) -> None:
        self.items, unbinds = edited(self.items, record)
        self.mismatched |= unbinds
        if record.stage == "clear":
            self.notes.clear()
        numbers = {item.number for item in self.items if item.kind == "round"}
        self.on_server = {use: number for use, number in self.on_server.items() if number in numbers}
        self.use_ids = {answer.use_id for item in self.items for answer in item.answers}
        self._recount()

    @on(records.ThinkingStripped)
    def strip_thinking(self, record: records.ThinkingStripped, state: State) -> None:
        for item in self.items:
            if item.thinks:
                item.drop_blocks(lambda block: block.type in THINKING)
        self.mismatched = False
        self._recount()

    @on(records.ThinkingUnbound)
    def leave_to_the_api(self, record: records.ThinkingUnbound, state: State) -> None:
        self.mismatched = False

    def _expect(self, attempt: str, block: Block) -> None:
        if block.type == "tool_use":
            self.uses[call_id(attempt, len(self.uses))] = block.id, shortened(bytes(block.input))
            self.use_ids.add(block.id)

    def _append(self, item: Item) -> None:
        self.items.append(item)
        self.tokens += item.tokens
        self.unsent_tokens += item.tokens

    def _accept(self, counted: int, state: State) -> None:
        for item in self.unaccepted():
            item.accepted = True
        self.unsent_tokens = 0
        if counted:
            self.scale = counted / (state.prefix.tokens + self.tokens)

    def _recount(self) -> None:
        self.tokens = sum(item.tokens for item in self.items)
        self.unsent_tokens = sum(item.tokens for item in self.items if not item.accepted)

    def _drop_server_calls(self) -> None:
        """Their results will never come now, and without them the API would refuse all that follows."""
        if self.on_server:
            for item in self.items:
                if item.number in self.on_server.values():
                    item.drop_blocks(lambda block: block.id in self.on_server)
            self.on_server = {}
            self.mismatched = any(item.thinks for item in self.items)
            self._recount()

    def _close_if_answered(self) -> None:
        if self.uses and len(self.results) >= len(self.uses):
            self._close_round()

    def _close_round(self) -> None:
        if self.uses:
            results = [self.results.get(call) or _missing(use_id) for call, (use_id, _) in self.uses.items()]
            for (answer, _), (_, call_input) in zip(results, self.uses.values(), strict=True):
                answer.input = call_input
            item, tokens = self.items[-1], sum(answer.tokens for answer, _ in results)
            item.answers, item.user = (
                [answer for answer, _ in results],
                message("user", [block for _, block in results]),
            )
            item.tokens += tokens
            self.tokens += tokens
            self.unsent_tokens += tokens
        self.uses, self.results = {}, {}


def _note(record: _Noted) -> str:
    match record:
        case records.Note():
            return record.text
        case records.HandedOver():
            return "[A person has taken over the conversation from you. You see what is said, and do not answer.]"
    return record.note


def _missing(use_id: str) -> tuple[Answer, bytes]:
    block = tool_result(use_id, "unknown", _NO_RESULT)
    return Answer(0, "a tool", "", use_id, "unknown", True, estimate(block)), block
