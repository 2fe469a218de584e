"""Turns a `Reply` into the events of a stream, and into the message that they add up to. No I/O."""

import asyncio
import json
from collections.abc import Iterator
from typing import TypeAlias

from .checks import Checked
from .rules.options import BINDING_BETA
from .script import Call, Cut, Fault, Pause, RawEvent, Reply, Thinking, Unclosed
from .tokens import tokens_in_bytes, utf8_size
from .wire import Json, encode, new_id

Cue: TypeAlias = Json | float | asyncio.Event | Cut | Fault
"""An event to send, seconds or an `Event` to wait for, or an early end."""


class Playback:
    def __init__(self, reply: Reply, request: Checked, usage: Json) -> None:
        self.content: list[Json] = []
        self._reply = reply
        self._binding = request.binding
        self._usage = usage
        self._output_bytes = 0
        self._envelope: Json = {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request.params.model,
        }
        if BINDING_BETA in request.betas:
            self._envelope["input_transformations"] = [
                {"type": "thinking_dropped", "path": path, "reason": reason}
                for path, reason in request.binding.dropped.items()
            ]

    @property
    def usage(self) -> Json:
        """The usage so far."""
        return self._usage | {"output_tokens": max(1, tokens_in_bytes(self._output_bytes))} | self._reply.usage

    def message(self) -> Json:
        """The whole message, once the cues have run out."""
        return self._envelope | self._stop() | {"content": self.content, "usage": self.usage}

    def cues(self) -> Iterator[Cue]:
        opening = {"content": [], "usage": self.usage | {"output_tokens": 1}} | dict.fromkeys(self._stop())
        yield {"type": "message_start", "message": self._envelope | opening}
        for part in self._reply.parts:
            match part:
                case RawEvent():
                    yield {"type": part.type, **part.fields}
                case Pause():
                    yield from _pause(part)
                case asyncio.Event() | Cut() | Fault():
                    yield part
                case Unclosed():
                    yield from self._block(part.part, signed=False)
                case _:
                    yield from self._block(part, signed=True)
                    yield {"type": "content_block_stop", "index": len(self.content) - 1}
        yield {"type": "message_delta", "delta": self._stop(), "usage": self.usage}
        yield {"type": "message_stop"}

    def _stop(self) -> Json:
        return {"stop_reason": self._reply.stop_reason, "stop_sequence": None, "stop_details": self._reply.stop_details}

    def _block(self, part: str | Thinking | Call | Json, *, signed: bool) -> Iterator[Cue]:
        match part:
            case str():
                yield self._start({"type": "text", "text": part}, text="")
                yield from self._deltas("text_delta", "text", part)
            case Thinking(text):
                signature = self._binding.sign(self.content, text) if signed else ""
                block = {"type": "thinking", "thinking": text, "signature": signature}
                yield self._start(block, thinking="", signature="")
                yield from self._deltas("thinking_delta", "thinking", text)
                if signed:
                    yield self._delta("signature_delta", "signature", signature)
            case Call(name, arguments, call_id):
                # Like the real API: the first delta is empty, and a call without arguments has no other.
                text = arguments if isinstance(arguments, str) else encode(arguments).decode() if arguments else ""
                call = {"type": "tool_use", "id": call_id or new_id("toolu"), "name": name, "input": _object(text)}
                yield self._start(call, input={})
                yield self._delta("input_json_delta", "partial_json", "")
                yield from self._deltas("input_json_delta", "partial_json", text)
            case _:
                self._output_bytes += len(encode(part))
                yield self._start(part)

    def _start(self, block: Json, **still_empty: object) -> Json:
        self.content.append(block)
        return {"type": "content_block_start", "index": len(self.content) - 1, "content_block": block | still_empty}

    def _deltas(self, kind: str, field: str, text: str) -> Iterator[Cue]:
        for start in range(0, len(text), self._reply.chunk):
            if self._reply.delay and self._output_bytes:
                yield self._reply.delay
            piece = text[start : start + self._reply.chunk]
            self._output_bytes += utf8_size(piece)
            yield self._delta(kind, field, piece)

    def _delta(self, kind: str, field: str, piece: str) -> Json:
        return {"type": "content_block_delta", "index": len(self.content) - 1, "delta": {"type": kind, field: piece}}


def _pause(pause: Pause) -> Iterator[Cue]:
    left = pause.seconds
    while pause.ping_every is not None and left > pause.ping_every:
        yield pause.ping_every
        yield {"type": "ping"}
        left -= pause.ping_every
    yield left


def _object(text: str) -> Json:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
