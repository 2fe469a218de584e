"""Why a model call failed, sorted by what can be done about it."""

from collections.abc import Mapping
from typing import Any

from turnfleet_broker.content import clean_text

_MAX_DETAIL = 1000
_CAUSE_BY_TYPE = {
    "invalid_request_error": "rejected",
    "request_too_large": "rejected",
    "authentication_error": "authentication",
    "permission_error": "authentication",
    "billing_error": "billing",
    "not_found_error": "not_found",
    "rate_limit_error": "rate_limit",
    "overloaded_error": "overloaded",
}
_CAUSE_BY_STATUS = {
    401: "authentication",
    402: "billing",
    403: "authentication",
    404: "not_found",
    408: "server_error",
    409: "server_error",
    429: "rate_limit",
    529: "overloaded",
}


class ModelError(Exception):
    def __init__(self, cause: str, detail: str) -> None:
        self.cause, self.detail = cause, clean_text(detail[:_MAX_DETAIL])


def from_response(status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The status is 200 for an error event in the middle of a stream."""
    error = body.get("error") if isinstance(body, dict) else None
    error = error if isinstance(error, dict) else {"message": str(body or "")}
    kind = str(error.get("type") or f"HTTP {status}")
    fallback = "rejected" if 400 <= status < 500 else "server_error"
    cause = _CAUSE_BY_STATUS.get(status) or _CAUSE_BY_TYPE.get(kind, fallback)
    return ModelError(cause, f"{kind}: {error.get('message', '')}")
