"""A reply while it streams."""

from collections.abc import Container, Iterable
from typing import Any

import msgspec
from msgspec import Raw

from turnfleet_broker.records import Delta, Replied, encode
from turnfleet_broker.results import Usage
from turnfleet_broker.transcript import Block
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.model import errors
from turnfleet_worker.model.prices import prompt_tokens
from turnfleet_worker.model.sse import Event

_decode = msgspec.json.decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_STREAMED = ("text", "thinking")
_CHARACTERS_PER_TOKEN = 4


class _Part:
    """One content block. `pieces` is its text, its thinking or its input's JSON."""

    __slots__ = ("block", "closed", "kind", "pieces", "problem", "shown")

    def __init__(self, block: dict[str, Any]) -> None:
        self.block = block
        self.kind: str = block["type"]
        first = block.get(self.kind) if self.kind in _STREAMED else None
        self.pieces: list[str] = [first] if first else []
        self.shown = 0
        self.closed = False
        self.problem = "its input was cut off"

    def close(self) -> None:
        self.closed, self.problem = True, ""
        if self.kind not in _STREAMED and (text := "".join(self.pieces)).strip():
            try:
                _decode_object(text)
                self.block["input"] = Raw(msgspec.json.format(text.encode(), indent=-1))  # numbers stay as written
            except (ValueError, RecursionError) as error:
                self.problem = f"its input is not a JSON object: {error}"

    def finished(self) -> dict[str, Any]:
        if self.kind in _STREAMED:
            self.block[self.kind] = "".join(self.pieces)
        return self.block


class Draft:
    def __init__(self, attempt: str, used_ids: Container[str]) -> None:
        self.complete = False
        self.usage = Usage()
        self.cost_usd: float | None = 0.0
        """These two are filled in when the call has ended."""
        self.stop_reason = ""
        self.stop_details: Any = None
        self._reported: dict[str, Any] = {}
        self._attempt, self._used_ids = attempt, used_ids
        self._parts: list[_Part] = []
        self._by_index: dict[int, _Part] = {}
        self._calls: list[_Part] = []
        self._own_ids: set[str] = set()
        self._announced = 0
        self._showing: list[_Part] = []
        self._offsets = {"text": 0, "thinking": 0}
        self.has_deltas = False

    @property
    def has_content(self) -> bool:
        return bool(self._parts)

    @property
    def raw_usage(self) -> dict[str, Any]:
        """The API counts output only at the end, but bills it all the same if the reply breaks off."""
        if self.stop_reason or not self._parts:
            return self._reported
        streamed = sum(len(piece) for part in self._parts for piece in part.pieces) // _CHARACTERS_PER_TOKEN
        return self._reported | {"output_tokens": max(streamed, self._reported.get("output_tokens", 0))}

    @property
    def explanation(self) -> str:
        """The stop reason, with its category if it has one."""
        category = self.stop_details.get("category") if isinstance(self.stop_details, dict) else None
        return f"{self.stop_reason}: {category}" if category else self.stop_reason

    @property
    def text(self) -> str:
        return "".join(piece for part in self._parts if part.kind == "text" for piece in part.pieces)

    def feed(self, events: Iterable[tuple[Event, bytes]]) -> None:
        try:
            self._feed(events)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise errors.ModelError(Cause.CONNECTION, f"the stream is malformed ({type(error).__name__})") from None

    def _feed(self, events: Iterable[tuple[Event, bytes]]) -> None:
        parts = self._by_index
        for event, line in events:
            if event.type == "content_block_delta":
                if (delta := event.delta) and (part := parts.get(event.index)):
                    if text := delta.text or delta.thinking:
                        part.pieces.append(text)
                        self.has_deltas = True
                    elif delta.type == "input_json_delta":
                        part.pieces.append(delta.partial_json or "")
                    elif delta.type not in ("text_delta", "thinking_delta"):
                        _merge(part.block, _decode(line)["delta"])
            elif event.type == "content_block_start":
                self._begin(event.index, _decode(event.content_block))
            elif event.type == "content_block_stop":
                if part := parts.get(event.index):
                    part.close()
            elif event.type == "message_start":
                self._add_usage(_decode(line)["message"].get("usage"))
            elif event.type == "message_delta":
                whole = _decode(line)
                self.stop_reason = whole["delta"].get("stop_reason") or self.stop_reason
                self.stop_details = whole["delta"].get("stop_details")
                self._add_usage(whole.get("usage"))
            elif event.type == "message_stop":
                self.complete = True
            elif event.type == "error":
                raise errors.from_response(200, _decode(line), {})

    def take_deltas(self) -> list[bytes]:
        """The text and thinking that listeners have not been sent."""
        deltas, self.has_deltas = [], False
        growing: set[str] = set()  # listeners can only append, so a block waits for the one of its kind before it
        for part in self._showing:
            if part.kind not in growing and (text := "".join(part.pieces[part.shown :])):
                deltas.append(encode(Delta(self._attempt, self._offsets[part.kind], text, part.kind == "thinking")))
                self._offsets[part.kind] += len(text)
                part.shown = len(part.pieces)
            if not part.closed:
                growing.add(part.kind)
        self._showing = [part for part in self._showing if part.kind in growing]
        return deltas

    def take_uses(self) -> list[Block]:
        """The calls that have become complete, as far as all before them are."""
        uses = []
        while self._announced < len(self._calls) and not (part := self._calls[self._announced]).problem:
            block = part.block
            uses.append(Block("tool_use", id=block["id"], name=block["name"], input=Raw(encode(block["input"]))))
            self._announced += 1
        return uses

    def reply(self, stop_reason: str = "") -> Replied:
        """Of a reply that was cut short, only what the API would take back."""
        stop_reason = stop_reason or self.stop_reason or "end_turn"
        answered = {part.block.get("tool_use_id") for part in self._parts}
        awaited = stop_reason in ("tool_use", "pause_turn")

        def stands(part: _Part) -> bool:
            if part.kind in ("text", "tool_use"):
                return True
            if part.kind.endswith("_tool_use") and not awaited:
                return part.block.get("id") in answered
            return part.closed

        content = encode([part.finished() for part in self._parts if stands(part)])
        broken = {position: part.problem for position, part in enumerate(self._calls) if part.problem}
        seen = prompt_tokens(self.raw_usage)
        apart = 0 if seen == self.usage.prompt_tokens else seen
        return Replied(self._attempt, Raw(content), stop_reason, self.usage, self.cost_usd, broken, apart)

    def _begin(self, index: int, block: dict[str, Any]) -> None:
        if (earlier := self._by_index.get(index)) and earlier.kind == "text":  # Ollama may start an index twice
            earlier.close()
        part = self._by_index[index] = _Part(block)
        self._parts.append(part)
        self.has_deltas |= bool(part.pieces)
        if part.kind in _STREAMED:
            self._showing.append(part)
        elif part.kind == "tool_use":
            # Some servers repeat ids, or give none, and would then refuse their own reply.
            use_id = block.get("id")
            if not use_id or use_id in self._used_ids or use_id in self._own_ids:
                block["id"] = f"toolu_{self._attempt}_{len(self._calls)}"
            block["name"], block["input"] = str(block.get("name")), block.get("input") or {}
            self._own_ids.add(block["id"])
            self._calls.append(part)

    def _add_usage(self, usage: dict[str, Any] | None) -> None:
        """Later figures are totals so far, so they replace the earlier."""
        self._reported |= {name: value for name, value in (usage or {}).items() if value is not None}


def _merge(block: dict[str, Any], delta: dict[str, Any]) -> None:
    """Signatures, citations, and the deltas of blocks that we do not know."""
    for name, value in delta.items():
        if name == "citation":
            block["citations"] = [*(block.get("citations") or []), value]
        elif name != "type":
            block[name] = (block.get(name) or "") + value if isinstance(value, str) else value
