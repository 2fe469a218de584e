"""Which of a batch's entries have ended, are in flight, or have yet to be sent.

The file of results is the truth about what has ended. An SQLite file beside it holds the batch's id and the turns in
flight, each noted before it is sent, and locks a second run out. It goes when nothing is in flight. The entries and the
results are indexed in temporary tables, so a batch of any length takes little memory.
"""

import secrets
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from turnfleet.cli.batch.entries import Entry
from turnfleet.cli.batch.results import Ended, Sent
from turnfleet_broker.errors import Conflict, InvalidRequest

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS batch (id);
CREATE TABLE IF NOT EXISTS flying (turn PRIMARY KEY, sent, accepted);
CREATE TEMP TABLE entries (line INTEGER PRIMARY KEY, entry, id UNIQUE, data);
CREATE TEMP TABLE digests (digest PRIMARY KEY, count);
CREATE TEMP TABLE turns (turn PRIMARY KEY, entry, id, status);
CREATE INDEX temp.by_entry ON turns (entry);
CREATE INDEX temp.by_id ON turns (id);
"""

# An entry's status is that of its latest turn. One that was edited but has kept its id goes by the turn of that id,
# unless that came to nothing.
_STANDING = """
CREATE TEMP TABLE standing AS SELECT
    line,
    (SELECT status FROM turns WHERE entry = e.entry ORDER BY rowid DESC) AS own,
    (SELECT status FROM turns WHERE id = e.id AND entry != e.entry AND status IN ('completed', 'flying')) AS namesake,
    (SELECT count(*) FROM turns WHERE entry = e.entry) AS attempts
FROM entries AS e
"""
_UNSENT = "namesake IS NULL AND (own IS NULL OR own = 'failed' AND :retry_failed)"


class Unsent(NamedTuple):
    line: int
    name: str
    entry: Entry
    attempts: int


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    @classmethod
    @contextmanager
    def beside(cls, results: Path) -> Iterator[Self]:
        path, landed = Path(f"{results.resolve()}.pending"), False
        try:
            with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
                database.executescript(_SCHEMA)
                try:
                    yield cls(database)
                finally:
                    landed = not database.execute("SELECT count(*) FROM flying").fetchone()[0]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Conflict(f"another `turnfleet send` is writing to {results}") from None
            raise InvalidRequest(f"cannot keep track of the batch in {path}: {error}") from None
        finally:
            if landed:
                path.unlink()

    def batch_id(self, earlier: str | None, terms: str) -> str:
        """It ends in a digest of the terms, since a batch that went on under others would mix two kinds of results."""
        (batch,) = self._run("SELECT id FROM batch").fetchone() or [earlier or f"{secrets.token_hex(8)}-{terms}"]
        if earlier not in (None, batch) or not batch.endswith(terms):
            raise Conflict(
                "--out belongs to a batch with another agent, tenant, namespace, context or labels; "
                "give the same as before, or name another file"
            )
        self._run("INSERT OR REPLACE INTO batch (rowid, id) VALUES (1, ?)", [batch])
        self._run("PRAGMA main.wal_checkpoint")  # on the disk before any turn is named after it
        return str(batch)

    def add_entries(self, entries: Iterable[tuple[int, Entry]]) -> None:
        counting = "INSERT INTO digests VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        for line, entry in entries:
            digest, id = entry.digest, _text(entry.id)
            if first := self._run("SELECT line FROM entries WHERE id = ?", [id]).fetchone():
                raise InvalidRequest(f"line {line}: the id {entry.id!r:.80} is also that of line {first[0]}")
            [(count,)] = self._run(counting, [digest])
            self._run("INSERT INTO entries VALUES (?, ?, ?, ?)", [line, f"{digest}.{count}", id, _encode(entry)])
        if not self._run("SELECT 1 FROM entries").fetchone():
            raise InvalidRequest("line 1: the file has no entries")

    def take_off(self, sent: Sent) -> None:
        self._run("INSERT INTO flying VALUES (?, ?, FALSE)", [sent.turn, _encode(sent)])

    def confirm(self, sent: Sent) -> None:
        self._run("UPDATE flying SET accepted = TRUE WHERE turn = ?", [sent.turn])
        self._set_status(sent, "flying")

    def forget(self, sent: Sent) -> None:
        self._run("DELETE FROM flying WHERE turn = ?", [sent.turn])

    def land(self, ended: Ended) -> None:
        self.forget(ended)
        self._set_status(ended, ended.status)

    def flying(self) -> list[tuple[Sent, bool]]:
        """Each with whether Redis is known to have accepted it."""
        rows = self._run("SELECT sent, accepted FROM flying ORDER BY rowid")
        return [(msgspec.json.decode(sent, type=Sent), accepted) for sent, accepted in rows]

    def take_stock(self) -> None:
        """The methods below tell how things stood at this moment."""
        self._run("DROP TABLE IF EXISTS standing")
        self._run(_STANDING)

    def unsent(self, retry_failed: bool) -> Generator[Unsent]:
        query = f"SELECT line, entry, data, attempts FROM entries JOIN standing USING (line) WHERE {_UNSENT}"
        with closing(self._run(f"{query} ORDER BY standing.rowid", {"retry_failed": retry_failed})) as rows:
            for line, name, data, attempts in rows:
                yield Unsent(line, name, msgspec.json.decode(data, type=Entry), attempts)

    def statuses(self, retry_failed: bool = False) -> dict[str, int]:
        """How many entries have each status of a result, or are `flying` or `unsent`."""
        status = f"CASE WHEN {_UNSENT} THEN 'unsent' ELSE coalesce(namesake, own) END"
        return dict(self._run(f"SELECT {status}, count(*) FROM standing GROUP BY 1", {"retry_failed": retry_failed}))

    def edited(self) -> tuple[int, int | None]:
        """How many entries have changed since their id was sent, and the first one's line."""
        count, line = self._run("SELECT count(*), min(line) FROM standing WHERE namesake IS NOT NULL").fetchone()
        return count, line

    def _set_status(self, sent: Sent, status: str) -> None:
        self._run("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?)", [sent.turn, sent.entry, _text(sent.id), status])


_encode = msgspec.json.encode


def _text(id: str | int | None) -> str | None:
    return None if id is None else str(id)
