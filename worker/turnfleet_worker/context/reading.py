"""The tool with which the model reads what was cut or cleared. The coordinator answers it from the log."""

import itertools
import re
from typing import Annotated

from msgspec import Meta, Raw

from turnfleet_broker.records import encode
from turnfleet_broker.transcript import text_and_images
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.definition import tool
from turnfleet_worker.context.size import head

COORDINATOR_POOL = "turnfleet-coordinator"
_MAX_MATCHES = 20
_AROUND = 100

_Number = Annotated[int, Meta(ge=0, le=2**53)]


@tool(read_only=True, pool=COORDINATOR_POOL)
def read_result(ctx: ToolContext, id: _Number, offset: _Number = 0, search: str = "", image: _Number = 0) -> bytes:
    """Read a result that was cut or cleared: from a character offset, where a text occurs, or its nth image."""
    stored: Raw | None = ctx.context["stored"]
    if stored is None:
        raise ToolError(f"There is no result with id {id}.")
    text, images = text_and_images(stored)
    if image > len(images):
        raise ToolError(f"The result has {len(images)} images.")
    if image:
        return b"[%b]" % images[image - 1]
    tokens = ctx.context["tokens"]
    return encode(_matches(text, search, offset, tokens) if search else _page(text, offset, tokens))


def _page(text: str, offset: int, tokens: int) -> str:
    page = head(text[offset : offset + 4 * tokens], tokens)
    end = offset + len(page)
    return f"{page}\n[Characters {min(offset, len(text))} to {min(end, len(text))} of {len(text)}.]"


def _matches(text: str, search: str, offset: int, tokens: int) -> str:
    found = re.compile(re.escape(search), re.IGNORECASE).finditer(text, offset)
    lines = [
        f"[At {match.start()}] {text[max(0, match.start() - _AROUND) : match.end() + _AROUND]}"
        for match in itertools.islice(found, _MAX_MATCHES)
    ]
    shown = head(whole := "\n".join(lines), tokens)
    more = len(lines) == _MAX_MATCHES or shown != whole
    return shown + "\n[There may be more. Search again from a later offset.]" * more if lines else "[No match.]"
