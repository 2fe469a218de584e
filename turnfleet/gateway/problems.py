"""Errors, as RFC 9457 has them."""

import logging
from http import HTTPStatus
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException
from msgspec import Struct

from turnfleet_broker import errors

log = logging.getLogger("turnfleet")

MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidRequest: 400,
    errors.TooLarge: 413,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Problem(Struct, frozen=True):
    status: int
    title: str
    detail: str
    """The cause."""


def problem_of(error: Exception, *, discreet: bool = False) -> Problem:
    """`discreet` is for a reader who must not learn where Redis is."""
    if isinstance(error, HTTPException):
        status, detail = error.status_code, _detail(error)
    elif kind := next((kind for kind in type(error).__mro__ if kind in _STATUSES), None):
        status, detail = _STATUSES[kind], str(error)
    else:
        log.error("a request has failed", exc_info=error)
        status, detail = 500, "the gateway has failed; its log says where"
    return Problem(status, HTTPStatus(status).phrase, "try again later" if discreet and status >= 500 else detail)


def answer(request: Request[Any, Any, Any], error: Exception, *, discreet: bool = False) -> Response[Problem]:
    problem = problem_of(error, discreet=discreet)
    headers = _HEADERS.get(problem.status, {}) | (getattr(error, "headers", None) or {})
    return Response(problem, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


def _detail(error: HTTPException) -> str:
    """Litestar's own words for a bad parameter quote the whole URL, and so perhaps a token."""
    if isinstance(error.extra, list):
        return "; ".join(f"{each.get('key', 'a parameter')}: {each['message']}" for each in error.extra)
    if error.detail == HTTPStatus.NOT_FOUND.phrase:
        return "there is no such route: /openapi.json lists them; in an id, write '/' as %2F"
    if allowed := (error.headers or {}).get("allow"):
        return f"this route takes: {', '.join(sorted(allowed.split(', ')))}"
    return error.detail.partition(" for path ")[0]
