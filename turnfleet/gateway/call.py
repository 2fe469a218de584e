"""A request, as the routes see it."""

from functools import cache
from typing import Annotated, Any

import msgspec
from litestar import Request
from litestar.datastructures import State
from litestar.params import HeaderParameter, PathParameter, QueryParameter
from litestar.types import Receive, Scope, Send

from turnfleet.gateway.keys import Grant
from turnfleet.gateway.parts import Parts
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.history import MAX_PAGE_MESSAGES
from turnfleet_broker.errors import InvalidRequest, TooLarge
from turnfleet_broker.keys import MAX_ID_BYTES

CONVERSATION = "/conversations/{conversation:str}"

Id = Annotated[str, PathParameter(description=f"Any text of up to {MAX_ID_BYTES} bytes, percent-encoded.")]
After = Annotated[str | None, QueryParameter(description="An event's id or a page's cursor, to go on from.")]
LastEventId = Annotated[str | None, HeaderParameter(name="Last-Event-ID", description="Overrides `after`.")]
Limit = Annotated[int, QueryParameter(ge=1, le=1000)]
MessageLimit = Annotated[int, QueryParameter(ge=2, le=MAX_PAGE_MESSAGES)]
IdempotencyKey = Annotated[
    str | None, HeaderParameter(name="Idempotency-Key", description="The same key gives the same turn.")
]


class Body(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field is refused: it might have been `mode` or `retention`."""


class Call(Request[None, None, State]):
    grant: Grant
    expires_at: float
    """Of its read token."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive, send)
        self.raw_headers = dict(list(scope["headers"])[::-1])  # of two with one name the first, as in Litestar
        self._encoded = b""

    @property
    def parts(self) -> Parts:
        return Parts.of(self.scope)

    @property
    def fleet(self) -> Client:
        """The client of the caller's tenant."""
        return self.grant.client

    def header(self, name: bytes) -> str | None:
        value = self.raw_headers.get(name)
        return None if value is None else value.decode("latin-1")

    def check_query(self) -> None:
        """One that is misspelt or misplaced is refused: it might have been `dry_run`."""
        if self.scope["query_string"]:
            known = _query_names(self.scope["route_handler"])
            if unknown := self.query_params.keys() - known:
                takes = ", ".join(known) or "none"
                raise InvalidRequest(f"unknown query parameter {min(unknown)!r:.80}; this route takes: {takes}")

    async def content(self) -> bytes:
        """The body as it came. Litestar's way to it costs as much as all of `Client.send`."""
        most = self.route_handler.resolve_request_max_body_size() or 0
        chunks, size, more = [], 0, True
        announced = int(self.raw_headers.get(b"content-length", 0))
        while more and max(size, announced) <= most:
            message: Any = await self.receive()
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message["more_body"]
        if max(size, announced) > most:
            raise TooLarge(f"the body is over {most >> 20} MB")
        return b"".join(chunks)

    async def body(self) -> bytes:
        """One with no required field may be left out."""
        self._encoded = self._encoded or await self.content() or b"{}"
        return self._encoded

    async def json(self) -> Any:
        """Straight into the handler's type. Litestar would go by way of dicts, and take "1" for 1."""
        encoded, self._encoded = await self.body(), b""  # a stream keeps its request for long
        try:
            return _decoder(self.scope["route_handler"]).decode(encoded)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidRequest(f"the body is not as expected: {error!s:.300}") from None


def utf8(header: str | None) -> str | None:
    """Headers arrive as Latin-1. An idempotency key must be the same one here as in `Client`."""
    try:
        return header and header.encode("latin-1").decode()
    except UnicodeDecodeError:
        raise InvalidRequest("a header is not UTF-8") from None


@cache
def _query_names(handler: Any) -> list[str]:
    parameters = handler.parsed_fn_signature.parameters
    return [name for name, each in parameters.items() if isinstance(each.kwarg_definition, QueryParameter)]


@cache
def _decoder(handler: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(handler.parsed_fn_signature.parameters["data"].annotation)
