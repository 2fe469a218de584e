"""Who may do what. Each route names in its `opt` the scope that it needs; this runs before any body is read."""

import asyncio
import ipaddress
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from litestar import Response
from litestar.exceptions import HTTPException, NotAuthorizedException, PermissionDeniedException
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from turnfleet.gateway.call import Call
from turnfleet.gateway.keys import Grant, Keys
from turnfleet.gateway.parts import Parts
from turnfleet.gateway.tokens import ReadTokens
from turnfleet_broker.errors import ConfigError, InvalidRequest, Overloaded

READ_TOKEN = "read token"
"""In place of a scope: the route takes a read token, and no key."""
PUBLIC = "public"
MAX_TOKEN_READERS = 32

# What a page may post to another origin without asking.
_FORM_TYPES = (b"application/x-www-form-urlencoded", b"multipart/form-data", b"text/plain")


class Access:
    def __init__(self, keys: Keys, tokens: ReadTokens, origins: Iterable[str]) -> None:
        self._keys, self._tokens = keys, tokens
        self.origins = {_checked_origin(origin) for origin in origins}
        self._readers: Counter[tuple[str, str]] = Counter()

    def check(self, request: Call) -> None:
        scope, headers = request.scope, request.raw_headers
        needed = scope["route_handler"].opt.get("scope")
        scope["path_params"] = {name: _decoded(value) for name, value in scope["path_params"].items()}
        if self._keys.keyless:
            _refuse_other_hosts(headers)
            if needed != READ_TOKEN:
                _refuse_web_pages(headers)
        if needed == PUBLIC or request.method == "OPTIONS":
            return
        if needed == READ_TOKEN:
            if b"origin" in headers and headers[b"origin"] not in self.origins:
                raise PermissionDeniedException("this origin is not allowed; see --allow-origin")
            token = request.query_params.get("token") or _bearer(headers).decode("latin-1")
            conversation = scope["path_params"]["conversation"]
            request.grant, request.expires_at = self._tokens.check(token, conversation)
            self._count_reader((request.fleet.tenant, conversation))
        elif grant := self._keys.keyless or self._keys.find(_bearer(headers)):
            request.grant = grant
            if needed:
                require(grant, needed)
            request.check_query()
        else:
            raise NotAuthorizedException("this needs an API key, as `Authorization: Bearer KEY`")

    def _count_reader(self, conversation: tuple[str, str]) -> None:
        """Until the request's task ends. A token is a stranger's, who must not be able to fill the gateway."""

        def leave(_: object) -> None:
            self._readers[conversation] -= 1
            if not self._readers[conversation]:
                del self._readers[conversation]

        if self._readers[conversation] >= MAX_TOKEN_READERS:
            raise Overloaded(f"the conversation already has {MAX_TOKEN_READERS} readers here")
        if task := asyncio.current_task():
            self._readers[conversation] += 1
            task.add_done_callback(leave)


async def check_access(request: Call) -> Response[None] | None:
    request.parts.access.check(request)
    if request.method != "OPTIONS":
        return None
    # Litestar's own answer names only the first of a path's methods.
    route = next(each for each in request.app.routes if each.path_format == request.scope["path_template"])
    return Response(None, status_code=204, headers={"allow": ", ".join(sorted(route.methods))})


def share_with_origins(app: ASGIApp) -> ASGIApp:
    """CORS, for the routes that take a read token. No page can read any other."""

    async def shared(scope: Scope, receive: Receive, send: Send) -> None:
        origin = dict(scope["headers"]).get(b"origin", b"")

        async def send_shared(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    (b"access-control-allow-origin", origin),
                    (b"access-control-allow-headers", b"authorization, last-event-id"),
                ]
            await send(message)

        await app(scope, receive, send_shared if origin in Parts.of(scope).access.origins else send)

    return shared


def require(grant: Grant, scope: str) -> None:
    if scope not in grant.scopes:
        raise PermissionDeniedException(f"this needs a key with the scope {scope!r}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _refuse_other_hosts(headers: dict[bytes, bytes]) -> None:
    """A page could point its own name at 127.0.0.1, and so become our origin."""
    if not _names_loopback(headers.get(b"host", b"")):
        raise PermissionDeniedException("without API keys, the gateway answers only to localhost")


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1")).strip("[]"))


def _refuse_web_pages(headers: dict[bytes, bytes]) -> None:
    if b"origin" in headers or headers.get(b"sec-fetch-site", b"none") != b"none":
        raise PermissionDeniedException("without API keys, a web page can use only read tokens")
    if headers.get(b"content-type", b"").lower().startswith(_FORM_TYPES):
        detail = "without API keys, what a web form could send is refused; set Content-Type: application/json"
        raise HTTPException(detail, status_code=415)


def _bearer(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, credential = headers.get(b"authorization", b"").partition(b" ")
    return credential.strip() if scheme.lower() == b"bearer" else b""


def _decoded(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise InvalidRequest("an id in the path must be UTF-8, percent-encoded") from None


def _checked_origin(origin: str) -> bytes:
    """As a browser would write it."""
    written = origin.strip().lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?", written):
        raise ConfigError(
            f"an origin is a scheme, a host and perhaps a port, as in https://example.com; not {origin!r}"
        )
    return written.removesuffix(":443" if written.startswith("https:") else ":80").encode()
