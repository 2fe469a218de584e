"""A reader's place in a conversation, and the events that move it on."""

import re
from collections.abc import Iterator
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnfleet_broker import events, records
from turnfleet_broker.errors import InvalidRequest
from turnfleet_broker.events import Event, Message
from turnfleet_broker.keys import DELEGATE
from turnfleet_broker.records import START, Entry, number_of
from turnfleet_broker.transcript import INTERRUPTED, read_blocks

Spoken = records.TurnStarted | records.TurnJoined | records.Replied | records.Commanded | records.Imported

_ASIDES = records.Queued | records.Traced | records.ModelSet | records.Summarised | records.LateResult | records.Relayed

_decode = msgspec.json.decode

_COUNT, _NAME = "[0-9]{1,15}", "[A-Za-z0-9_-]{0,64}"
_ENTRY = f"{_COUNT}-{_COUNT}"
_AS_TEXT = re.compile(r"\.".join((_ENTRY, _COUNT, _ENTRY, _NAME, _NAME, _COUNT, _COUNT)))


class Cursor(Struct):
    """As text, this is an event's id. It holds all that a reader needs to go on from the middle of a reply."""

    tail: str = START
    """The last log entry seen."""
    number: int = 0
    """The last log or live entry seen."""
    anchor: str = START
    """The last log entry whose events stand for good: the start or end of a turn, or a reply."""
    turn: str = ""
    attempt: str = ""
    """The reply that is streaming, and how many characters of it have been shown."""
    text: int = 0
    thinking: int = 0
    held: list[Event] = []
    """A `turn_started` that waits for the coordinator to say what the turn starts with, and the events behind it."""

    @classmethod
    def after(cls, entry_id: str, turn: str = "") -> Self:
        return cls(entry_id, number_of(entry_id), entry_id, turn)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not isinstance(text, str) or not _AS_TEXT.fullmatch(text):
            raise InvalidRequest(f"{text!r:.80} is neither an event's id nor a cursor")
        tail, number, anchor, turn, attempt, shown, thought = text.split(".")
        return cls(tail, int(number), anchor, turn, attempt, int(shown), int(thought))

    def __str__(self) -> str:
        return f"{self.tail}.{self.number}.{self.anchor}.{self.turn}.{self.attempt}.{self.text}.{self.thinking}"

    def rewind(self, entry_id: str) -> Event:
        """Go back, after a failover has lost what was read since."""
        self.held = self.held[:1] if entry_id == self.anchor else []  # the rest will be read again
        self.tail = self.anchor = entry_id
        self.number = number_of(entry_id)
        return self._discard()

    def advance(self, entry: Entry) -> Iterator[Event]:
        record = entry.record
        if self.held and not self._is_aside(record):
            (started, *behind), self.held = self.held, []
            assert isinstance(started, events.TurnStartedEvent)
            yield replace(started, setup=record.setup) if isinstance(record, records.Configured) else started
            yield from behind
        if type(record) is records.Delta:
            self.number = number_of(entry.id)
            if record.attempt == self.attempt and (event := self._show(record.text, record.offset, record.thinking)):
                yield event
            return
        if type(record) is records.Progress:
            self.number = number_of(entry.id)
            yield events.ToolProgressEvent(str(self), self.turn, record.call, record.name, record.text)
            return

        # Events that come before an entry's last one get ids from before the entry.
        ends_turn = type(record) is records.TurnEnded and record.turn == self.turn
        if type(record) is records.Replied:
            yield from self._rest_of(record)
        elif type(record) is records.Commanded and (said := self._show(record.answer, 0, False)):
            yield replace(said, command=record.name)
        elif ends_turn and self.attempt:
            yield self._discard()
        self.tail, self.number = entry.id, number_of(entry.id)
        if ends_turn or type(record) in (records.TurnStarted, records.TurnJoined, records.Replied, records.Commanded):
            self.anchor = entry.id
        if (event := self._event_for(record)) and (self.held or type(record) is records.TurnStarted):
            self.held.append(event)
        elif event:
            yield event

    def _is_aside(self, record: records.Record) -> bool:
        """Whether it comes from elsewhere, and so may be logged before the first word of the turn's coordinator."""
        if isinstance(record, records.Notice):
            return bool(record.turn)
        return isinstance(record, _ASIDES) or (isinstance(record, records.TurnEnded) and record.turn != self.turn)

    def _event_for(self, record: records.Record) -> Event | None:
        match record:
            case records.CallStarted():
                arguments: Any = _decode(record.input)
                call = str(self), self.turn, record.call, record.name, record.use_id, arguments
                if record.by_caller:
                    return events.ToolRequestedEvent(*call, record.key or record.call)
                return events.ToolStartedEvent(*call)
            case records.InputRequested():
                schema: Any = _decode(record.schema)
                return events.InputRequestedEvent(
                    str(self), self.turn, record.call, record.request, record.name, record.message, schema
                )
            case records.CallEnded() | records.LateResult():
                late = isinstance(record, records.LateResult)
                turn = record.turn if isinstance(record, records.LateResult) else self.turn
                return events.ToolResultEvent(
                    str(self),
                    turn,
                    record.call,
                    record.name,
                    record.use_id,
                    record.outcome,
                    _decode(record.content),
                    late,
                )
            case records.StepStarted():
                self._stream(record.attempt)
            case records.Replied():
                self._stream("")
                return events.MessageEvent(str(self), self.turn, message_of(self.turn, record))
            case records.StepAbandoned():
                return self._discard()
            case records.TurnStarted():
                self.turn = record.turn
                return events.TurnStartedEvent(str(self), self.turn, record.agent, message_of(self.turn, record))
            case records.Commanded() | records.Imported():
                self._stream("")
                said = message_of(self.turn, record)
                return events.MessageEvent(str(self), self.turn, said) if said.content else None
            case records.Relayed():
                return self._relayed(record.path, records.decode_record(bytes(record.record)))
            case records.Summarised() if record.of_batch and record.text:
                return events.StatusEvent(str(self), self.turn, "batch_summary", record.text)
            case records.TurnJoined():
                self.turn = record.into
                return events.TurnStartedEvent(str(self), record.turn, record.agent, message_of(record.turn, record))
            case records.TurnEnded():
                if record.turn == self.turn:
                    self.turn = ""
                return events.ResultEvent(str(self), record.turn, record.result)
            case records.ApprovalRequested():
                asked: Any = _decode(record.input)
                return events.ApprovalRequestedEvent(
                    str(self), self.turn, record.call, record.name, record.use_id, asked, record.reason
                )
            case records.Edited() if record.trigger:
                return events.CompactedEvent(
                    str(self), self.turn, record.stage, record.trigger, record.before, record.after
                )
            case records.Notice():
                turn = record.turn or self.turn
                return events.StatusEvent(str(self), turn, record.code, record.message, record.window_left)
            case records.Queued():
                return events.StatusEvent(str(self), record.turn, "queued", "The message waits for its turn.")
            case records.ApprovalAnswered():
                code = "approved" if record.approved else "denied"
                message = f"The call was {code}{_by(record.by)}{_because(record.reason)}"
                return events.StatusEvent(str(self), self.turn, code, message, call_id=record.call)
            case records.HandedOver():
                message = f"The conversation was handed over{_by(record.by)}{_because(record.reason)}"
                return events.StatusEvent(str(self), self.turn, "handed_over", message)
            case records.HandedBack():
                return events.StatusEvent(str(self), self.turn, "handed_back", f"It was handed back{_by(record.by)}.")
        return None

    def _relayed(self, path: str, record: records.Record) -> Event | None:
        """A sub-agent's approvals come up as they are. The rest of its work is the progress of the call to it."""
        match record:
            case records.InputRequested():
                return self._event_for(
                    replace(record, call=f"{path}/{record.call}", request=f"{path}/{record.request}")
                )
            case records.ApprovalRequested() | records.ApprovalAnswered() | records.CallStarted(by_caller=True):
                return self._event_for(replace(record, call=f"{path}/{record.call}"))
            case records.CallStarted():
                text = f"{record.name} {bytes(record.input)[:200].decode(errors='ignore')}"
            case records.Progress(text=text) | records.Notice(message=text, window_left=None):
                pass
            case _:
                return None
        return events.ToolProgressEvent(str(self), self.turn, path.partition("/")[0], DELEGATE, text)

    def _rest_of(self, reply: records.Replied) -> Iterator[Event]:
        """Whatever the deltas have not shown: they are coalesced, may be lost, and expire."""
        text = thinking = 0
        for block in read_blocks(reply.content):
            if block.type == "text":
                event, text = self._show(block.text, text, False), text + len(block.text)
            elif block.type == "thinking":
                event, thinking = self._show(block.thinking, thinking, True), thinking + len(block.thinking)
            else:
                continue
            if event:
                yield event

    def _show(self, text: str, offset: int, thinking: bool) -> Event | None:
        shown = self.thinking if thinking else self.text
        if not offset <= shown < offset + len(text):
            return None
        if thinking:
            self.thinking = offset + len(text)
            return events.ThinkingEvent(str(self), self.turn, text[shown - offset :])
        self.text = offset + len(text)
        return events.TextEvent(str(self), self.turn, text[shown - offset :])

    def _discard(self) -> Event:
        self._stream("")
        return events.DiscardEvent(str(self), self.turn)

    def _stream(self, attempt: str) -> None:
        self.attempt, self.text, self.thinking = attempt, 0, 0


def message_of(turn: str, record: Spoken) -> Message:
    if isinstance(record, records.Commanded):
        blocks = [{"type": "text", "text": record.answer}] * bool(record.answer)
        return Message(turn, "assistant", blocks, command=record.name)
    if isinstance(record, records.Imported):
        return Message(turn, record.role, _decode(record.content))
    if isinstance(record, records.Replied):
        return Message(turn, "assistant", _decode(record.content), record.stop_reason == INTERRUPTED)
    if isinstance(record, records.TurnStarted) and record.author:
        return Message(turn, "assistant", _decode(record.content), author=record.author)
    return Message(turn, "user", _decode(record.content))


def _by(who: str) -> str:
    return f" by {who}" if who else ""


def _because(reason: str) -> str:
    return f": {reason}" if reason else "."
