"""A conversation's transcript, in pages."""

import msgspec
from msgspec import Struct

from turnfleet_broker import records
from turnfleet_broker.client.cursor import Cursor, Spoken, message_of
from turnfleet_broker.events import Message
from turnfleet_broker.records import Entry
from turnfleet_broker.transcript import position_of, result_block

MAX_PAGE_MESSAGES = 1000
_PAGE_BYTES = 4 << 20


class Page(Struct, frozen=True):
    messages: list[Message]
    cursor: str
    """Pass it as `after=` to `messages` for the next page, or to `follow` for all that happens next."""
    more: bool


class PageBuilder:
    """Takes log entries until the page is full. A page never ends inside a reply that is still streaming."""

    def __init__(self, start: Cursor, limit: int) -> None:
        self.tail, self._turn = start.tail, start.turn
        self.end = start
        self._limit = limit
        self._messages: list[Message] = []
        self._size = 0
        self._streaming = bool(start.attempt)
        self._discarded = ""
        """The last attempt that was abandoned. Its open calls end after it, and answer no message."""
        self._results: list[records.CallEnded] = []
        self._full = False

    def take(self, entry: Entry) -> bool:
        """False if the page is full, and the entry belongs to the next."""
        match record := entry.record:
            case records.TurnStarted() | records.TurnJoined() | records.StepStarted():
                self._flush_results()
                # A reply and its results stay on one page, as do a command and its answer.
                if self._is_full():
                    return False
                self._streaming = isinstance(record, records.StepStarted)
                if isinstance(record, records.TurnStarted):
                    self._turn = record.turn
                if not isinstance(record, records.StepStarted) and bytes(record.content) != b"[]":
                    self._add(record, record.turn)
            case records.Replied():
                self._streaming = False
                self._add(record, self._turn)
            case records.Imported():
                self._flush_results()
                if self._is_full():
                    return False
                self._add(record, "")
            case records.Commanded() if record.answer:
                self._add(record, self._turn)
            case records.StepAbandoned():
                self._streaming, self._results, self._discarded = False, [], record.attempt
            case records.CallEnded() if not record.call.startswith(f"{self._discarded}."):
                self._results.append(record)
                self._size += len(record.content)
            case records.TurnEnded(turn=self._turn):
                self._flush_results()
                self._streaming, self._turn = False, ""
        self.tail = entry.id
        if not self._streaming:
            self.end = Cursor.after(entry.id, self._turn)
        return True

    def page(self) -> Page:
        self._flush_results()
        return Page(self._messages, str(self.end), self._full)

    def _is_full(self) -> bool:
        self._full = bool(self._messages) and (len(self._messages) + 2 > self._limit or self._size >= _PAGE_BYTES)
        return self._full

    def _add(self, record: Spoken, turn: str) -> None:
        self._messages.append(message_of(turn, record))
        self._size += len(record.answer if isinstance(record, records.Commanded) else record.content)

    def _flush_results(self) -> None:
        if self._results and not self._streaming:
            self._results.sort(key=lambda ended: position_of(ended.call))
            blocks = [msgspec.json.decode(result_block(ended)) for ended in self._results]
            self._messages.append(Message(self._turn, "user", blocks))
        self._results = []
