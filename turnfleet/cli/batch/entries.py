"""The entries of a batch's file."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any, TextIO

import msgspec
from msgspec import Struct

from turnfleet_broker import keys
from turnfleet_broker.client import checked
from turnfleet_broker.client.importing import history_records
from turnfleet_broker.content import MAX_INPUT_BYTES
from turnfleet_broker.errors import InvalidRequest

LABEL = "batch"
"""Each of a batch's conversations has this label, with the batch's id."""

_MAX_LINE = 2 * MAX_INPUT_BYTES
_SAVE_AS_UTF8 = "save the file as UTF-8 (in PowerShell, with `Set-Content -Encoding utf8`)"


class Entry(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    input: str | list[dict[str, Any]]
    id: str | int | None = None
    agent: str | None = None
    conversation: str | None = None
    context: dict[str, Any] | None = None
    labels: dict[str, str] | None = None
    history: list[dict[str, Any]] | None = None

    @property
    def digest(self) -> str:
        """The same however the line is spaced, ordered or escaped."""
        return fingerprint(self, 12)


class Defaults(Struct, frozen=True):
    """What the command line gives for all entries."""

    agent: str | None
    context: dict[str, Any] | None
    labels: dict[str, str]

    def arguments(self, entry: Entry, batch: str) -> dict[str, Any]:
        """For `Client.send`."""
        has_context = self.context is not None or entry.context is not None
        return {
            "agent": self.agent if entry.agent is None else entry.agent,
            "input": entry.input,
            "conversation": entry.conversation,
            "context": (self.context or {}) | (entry.context or {}) if has_context else None,
            "labels": {LABEL: batch} | self.labels | (entry.labels or {}),
            "history": entry.history or (),
        }


def fingerprint(value: object, size: int) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=size).hexdigest()


def read_entries(file: TextIO, defaults: Defaults, agents: Collection[str]) -> Iterator[tuple[int, Entry]]:
    """Each with its line's number, and checked as `Client.send` will. The file must escape bytes that are not UTF-8."""
    for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE + 1), ""), 1):
        try:
            if len(line) > _MAX_LINE:
                raise InvalidRequest(f"it is over {_MAX_LINE >> 20} MB")
            if text := line.lstrip("\ufeff").strip():  # files that were joined have a BOM each
                entry = _parse(text)
                _check(defaults.arguments(entry, LABEL), agents)
                yield number, entry
        except InvalidRequest as error:
            raise InvalidRequest(f"line {number}: {error}") from None


def _parse(text: str) -> Entry:
    if "\0" in text:
        raise InvalidRequest(f"it holds NUL bytes, as UTF-16 does; {_SAVE_AS_UTF8}")
    try:
        return msgspec.json.decode(text.encode(), type=Entry)
    except UnicodeError:
        problem = f"it is not UTF-8 text; {_SAVE_AS_UTF8}"
    except RecursionError:
        problem = "it is nested too deeply"
    except msgspec.DecodeError as error:
        problem = f'{error}; each line must be one whole JSON object, such as {{"input": "Hello"}}'
        if isinstance(error, msgspec.ValidationError) and text.startswith("{"):
            problem = f"{error}; the fields are: {', '.join(Entry.__struct_fields__)}"
    raise InvalidRequest(problem)


def _check(arguments: dict[str, Any], agents: Collection[str]) -> None:
    if (agent := arguments["agent"]) is None:
        raise InvalidRequest('it has no "agent", and the command names none')
    if not keys.is_name(agent):
        raise InvalidRequest(f"{agent!r:.80} cannot be the name of an agent")
    if agents and agent not in agents:
        raise InvalidRequest(f"there is no agent {agent!r:.80}; the known ones are: {', '.join(sorted(agents))}")
    if arguments["conversation"] is not None:
        keys.checked_id(arguments["conversation"], "a conversation id")
    if arguments["history"]:
        history_records(arguments["history"])
    checked.content(arguments["input"], ())
    checked.context(arguments["context"])
    checked.labels(arguments["labels"])
