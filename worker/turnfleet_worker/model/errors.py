"""Why a model call failed, sorted by what can be done about it."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from turnfleet_broker.content import clean_text
from turnfleet_worker.loop.causes import PASSING, Cause

_MAX_DETAIL = 1000
_MAX_RETRY_AFTER = 3600
_CAUSE_BY_STATUS = {
    401: Cause.AUTHENTICATION,
    402: Cause.BILLING,
    403: Cause.AUTHENTICATION,
    404: Cause.FINAL,
    407: Cause.FINAL,
    408: Cause.SERVER_ERROR,
    409: Cause.SERVER_ERROR,
    413: Cause.TOO_LARGE,
    429: Cause.RATE_LIMIT,
    529: Cause.OVERLOADED,
}
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_CAUSE_BY_MESSAGE = (
    (re.compile(r"^You have reached your specified|credit balance is too low"), Cause.SPEND_LIMIT),
    (
        re.compile(r"prompt is too long|exceeds? (the available )?context (size|limit)|at most \d+ messages"),
        Cause.TOO_LONG,
    ),
    (re.compile(r"Invalid `signature`|`thinking`.*cannot be modified|block_binding"), Cause.SIGNATURE),
)


class ModelError(Exception):
    def __init__(self, cause: Cause, detail: str, retry_after: float = 0) -> None:
        self.cause, self.detail, self.retry_after = cause, clean_text(detail[:_MAX_DETAIL]), retry_after


def from_response(status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The status is 200 for an error event in the middle of a stream."""
    error = body.get("error") if isinstance(body, dict) else None
    error = error if isinstance(error, dict) else {"message": str(body or "")}
    kind, message, details = str(error.get("type") or f"HTTP {status}"), str(error.get("message")), error.get("details")
    if status == 200:
        status = _STATUS_BY_TYPE.get(kind, 500)
    cause = _CAUSE_BY_STATUS.get(status, Cause.REJECTED if 400 <= status < 500 else Cause.SERVER_ERROR)
    if 300 <= status < 400:  # following it would hand the key and the conversation to whoever it names
        cause, message = Cause.FINAL, "ANTHROPIC_BASE_URL redirects elsewhere"
    elif isinstance(details, dict) and str(details.get("error_code")).endswith("spend_limit_reached"):
        cause = Cause.SPEND_LIMIT
    elif cause is Cause.REJECTED:
        cause = next((found for pattern, found in _CAUSE_BY_MESSAGE if pattern.search(message)), cause)
    elif "input is not supported" in message:  # llama-server calls this its own fault, but it will not pass
        cause = Cause.REJECTED
    elif cause in PASSING and headers.get("x-should-retry") == "false":
        cause = Cause.FINAL
    return ModelError(cause, f"{kind}: {message}", _retry_after(headers))


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) > 0:
                return min(seconds, _MAX_RETRY_AFTER)
    return 0
