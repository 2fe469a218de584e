"""Writing to a terminal what others wrote."""

import json
import re

import click
import msgspec

INTERRUPTED = 130
"""The exit status after Ctrl-C, as shells have it."""

_C0 = {code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"}  # ESC is shown as ␛
_DEL_C1_AND_DIRECTION_OVERRIDES = dict.fromkeys([*range(0x7F, 0xA0), 0x202D, 0x202E], "\N{REPLACEMENT CHARACTER}")
_HARMLESS = _C0 | _DEL_C1_AND_DIRECTION_OVERRIDES | {ord("\r"): ""}
_DIRECTION_EMBEDDINGS = dict.fromkeys([*range(0x202A, 0x202D), *range(0x2066, 0x206A)])
"""Prose may need them. In a row of a table, one that is left open would reorder the cells after it."""
_UNESCAPED_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xad\xae]")
_BLANK_MARKS_AND_LETTERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def printable(text: str) -> str:
    """Without control characters. Each is judged alone, so a sequence cannot slip through in two pieces."""
    return text.translate(_HARMLESS)


def spelled_out(text: str) -> str:
    """With a JSON escape for each character that cannot be seen, so that no part of it hides."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        each if each.isprintable() and not _BLANK_MARKS_AND_LETTERS.match(each) else json.dumps(each)[1:-1]
        for each in text
    )


def one_line(text: str, width: int | None = None) -> str:
    if width is not None and len(text) > 50 * width:  # it may be megabytes, of which one line is shown
        text = f"{text[: 50 * width]}…"
    line = " ".join(printable(text).translate(_DIRECTION_EMBEDDINGS).split())
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def json_line(value: object) -> str:
    """With every field, also those at their defaults. In ASCII, which has any control character escaped."""
    return json.dumps(value, default=_fields)


def escaped_json(encoded: bytes) -> bytes:
    """The same JSON, with an escape for each control character that a string may hold as it is."""
    return _UNESCAPED_CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encoded)


def _fields(value: msgspec.Struct) -> dict[str, object]:
    tag = value.__struct_config__.tag
    return ({"type": tag} if tag else {}) | msgspec.structs.asdict(value)


def note(text: str) -> None:
    """A remark beside a command's output."""
    click.secho(one_line(text), dim=True, err=True)


def report(error: object) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {one_line(str(error))}", err=True)
