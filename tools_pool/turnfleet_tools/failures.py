"""Words an exception for the model."""

import re

from turnfleet_broker.content import clean_text
from turnfleet_tools.context import ToolError

MAX_FAILURE_BYTES = 8192

_CUT = " [cut]"
_URL_PASSWORD = re.compile(
    r"""
      (://[^\s/:]*:) (?!\d+/) [^\s"]{1,2048} (?=@)  # scheme://user:password@, but not scheme://host:port/a@b
    | ([?&]password=) [^\s&"']+
    """,
    re.VERBOSE | re.IGNORECASE,
)


def describe_failure(error: BaseException) -> str:
    """A `ToolError`'s message, or "TypeName: message" for anything else. Never empty, and never raises."""
    # A task group's own message says only how many of its tasks failed.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    name = type(error).__name__
    try:
        message = str(error)
    except Exception:
        message = ""
    if not message.strip():
        return presentable(name)
    return presentable(message if isinstance(error, ToolError) else f"{name}: {message}")


def presentable(message: str) -> str:
    """The message, cleaned, without the passwords of URLs, and within `MAX_FAILURE_BYTES`."""
    # Masking comes before the final cut, which could take away the "@" that gives a password away.
    head = message[: 2 * MAX_FAILURE_BYTES]
    encoded = clean_text(_URL_PASSWORD.sub(r"\1\2***", head)).encode()
    if len(encoded) <= MAX_FAILURE_BYTES and len(head) == len(message):
        return encoded.decode()
    return encoded[: MAX_FAILURE_BYTES - len(_CUT)].decode(errors="ignore") + _CUT
