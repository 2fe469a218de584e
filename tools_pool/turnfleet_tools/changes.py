"""What a tool or a hook has changed through its context."""

import msgspec

from turnfleet_broker.content import clean_text
from turnfleet_broker.records import Changes
from turnfleet_tools.context import ToolContext
from turnfleet_tools.results import UnusableResult

MAX_STATE_BYTES = 256 << 10
MAX_KEPT = 5
_MAX_KEPT_BYTES = 5000
_MAX_KEPT_KEY = 1000
_MAX_TOUCHED = 100

_decode_values = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def changes_of(ctx: ToolContext, state_before: str) -> Changes | None:
    """Key by key, so that calls that run together and change different keys do not undo each other."""
    if not (
        state_before or ctx.state or ctx.touched or ctx.kept_in_view or ctx.model is not None or ctx.tools is not None
    ):
        return None
    try:
        encoded = msgspec.json.encode(ctx.state)
        after = {key: bytes(value).decode() for key, value in _decode_values(encoded).items()}
        before = {key: bytes(value).decode() for key, value in _decode_values(state_before or "{}").items()}
        changed = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
        kept = {clean_text(key[:_MAX_KEPT_KEY]): _cut(text) for key, text in list(ctx.kept_in_view.items())[-MAX_KEPT:]}
        touched = [clean_text(path) for path in dict.fromkeys(ctx.touched)][:_MAX_TOUCHED]
        changes = msgspec.convert(
            {"state": changed, "model": ctx.model, "tools": ctx.tools, "touched": touched, "kept_in_view": kept},
            Changes,
        )
        msgspec.json.encode(changes)
    except (TypeError, ValueError, RecursionError) as error:
        raise UnusableResult(f"its changes cannot be written as JSON ({type(error).__name__})") from None
    if len(encoded) > max(MAX_STATE_BYTES, len(state_before.encode())):
        raise UnusableResult(f"it made the conversation's state larger than {MAX_STATE_BYTES >> 10} KB")
    return None if changes == Changes() else changes


def _cut(text: str) -> str:
    encoded = clean_text(text[: _MAX_KEPT_BYTES + 1]).encode()
    return encoded[:_MAX_KEPT_BYTES].decode(errors="ignore") + "\n[Cut here.]" * (len(encoded) > _MAX_KEPT_BYTES)
