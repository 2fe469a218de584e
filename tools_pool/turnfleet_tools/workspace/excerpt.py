"""A range of numbered lines that fits in one result."""

from collections.abc import Iterator
from itertools import islice

from turnfleet_broker.content import clean_text

MAX_RESULT_BYTES = 22_000  # even dense text then fits the default result budget, and reaches the model uncut

_MAX_LINE_CHARACTERS = 4000


def excerpt(text: str, offset: int, limit: int) -> str:
    total = text.count("\n") + (text[-1:] not in ("", "\n"))
    if not total:
        return "[The file is empty.]"
    if offset > total:
        return f"[The file ends at line {total}.]"
    shown, room = [], MAX_RESULT_BYTES
    for number, line in enumerate(islice(_lines(text), offset - 1, min(offset - 1 + limit, total)), offset):
        if (excess := len(line) - _MAX_LINE_CHARACTERS) > 0:
            line = f"{line[:_MAX_LINE_CHARACTERS]} [{excess} more characters]"
        numbered = clean_text(f"{number}\t{line}")
        room -= len(numbered.encode()) + 1
        if room < 0:
            break
        shown.append(numbered)
    if (last := offset + len(shown) - 1) < total:
        shown.append(f"[Lines {offset} to {last} of {total}. Go on with offset={last + 1}.]")
    return "\n".join(shown)


def _lines(text: str) -> Iterator[str]:
    """Lazily: splitting a large file in one call would hold the interpreter, and with it the event loop."""
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]
