"""The OpenAPI document. Litestar gives the paths and parameters; msgspec, which checks the bodies, their schemas.

A route's `opt` tells what its signature cannot: the `events` that it streams, or the media type it `takes` or `gives`.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.routes import HTTPRoute

from turnfleet.gateway import problems, streams
from turnfleet.gateway.access import PUBLIC, READ_TOKEN
from turnfleet.gateway.call import Call

Json = dict[str, Any]

_BINARY = {"type": "string", "format": "binary"}
_SECURITY = {
    "key": {"type": "http", "scheme": "bearer", "description": "One of TURNFLEET_API_KEYS."},
    "token": {"type": "http", "scheme": "bearer", "description": "A read token."},
    "token_in_query": {"type": "apiKey", "in": "query", "name": "token", "description": "A read token."},
}
_PROBLEMS = {
    400: "It can never be accepted. Nothing was stored.",
    401: "The key or the token is missing, wrong or expired.",
    403: "The key lacks a scope, or the origin is not allowed.",
    404: "The key's tenant has no such thing.",
    409: "The conversation is not in the state that this needs.",
    413: "It is too large. Nothing was stored.",
    415: "A gateway without keys takes nothing that a web form could send.",
    429: "A queue is full. Nothing was stored; see Retry-After.",
    503: "Redis is away or the gateway is full; see Retry-After. It may have been applied.",
}


def route_for(routers: list[Router]) -> HTTPRouteHandler:
    document = cache(partial(_document, routers))

    @get("/openapi.json", opt={"scope": PUBLIC})
    async def openapi() -> Json:
        return document()

    return openapi


def handlers_of(api: Litestar) -> dict[object, HTTPRouteHandler]:
    """By their operation ids."""
    routes = (route for route in api.routes if isinstance(route, HTTPRoute))
    return {handler.operation_id: handler for route in routes for handler in route.route_handlers}


def _document(routers: list[Router]) -> Json:
    config = OpenAPIConfig("turnfleet", version("turnfleet"), use_handler_docstrings=True)
    described = Litestar(routers, openapi_config=config, request_class=Call, logging_config=None)
    handlers = handlers_of(described)
    document: Json = described.openapi_schema.to_schema()
    types: list[tuple[Json, Any]] = []

    def schema_of(kind: Any) -> Json:
        """Filled in below, when all are known and so can be named apart."""
        types.append(({}, kind))
        return types[-1][0]

    for path in document["paths"].values():
        for operation in path.values():
            _complete(operation, handlers[operation["operationId"]], schema_of)
    schemas, components = msgspec.json.schema_components(
        [kind for _, kind in types], ref_template="#/components/schemas/{name}"
    )
    for (schema, _), filling in zip(types, schemas, strict=True):
        schema.update(filling)
    return document | {"components": {"schemas": components, "securitySchemes": _SECURITY}}


def _complete(operation: Json, handler: HTTPRouteHandler, schema_of: Callable[[Any], Json]) -> None:
    def content(kind: Any, media_type: str = "application/json") -> Json:
        return {media_type: {"schema": schema_of(kind)}}

    signature, responses = handler.parsed_fn_signature, operation["responses"]
    if data := signature.parameters.get("data"):
        required = any(field.required for field in msgspec.structs.fields(data.annotation))
        operation["requestBody"] = {"required": required, "content": content(data.annotation)}
    elif "takes" in handler.opt:
        operation["requestBody"] = {"content": {handler.opt["takes"]: {"schema": _BINARY}}}

    if signature.return_type.is_subclass_of(msgspec.Struct):
        responses[str(handler.status_code)]["content"] = content(signature.return_type.annotation)
    for status, spec in (handler.responses or {}).items():
        if spec.data_container:
            responses[str(status)]["content"] = content(spec.data_container)
    if "gives" in handler.opt:
        responses["200"]["content"] = {handler.opt["gives"]: {"schema": _BINARY}}
    if "events" in handler.opt:
        event = _event_schema({"anyOf": [schema_of(handler.opt["events"]), schema_of(problems.Problem)]})
        responses["200"].setdefault("content", {})[streams.MEDIA_TYPE] = {"schema": event}
    for status, description in _PROBLEMS.items():
        responses[str(status)] = {"description": description, "content": content(problems.Problem, problems.MEDIA_TYPE)}

    scope = handler.opt.get("scope")
    by_token: list[Json] = [{"token": []}, {"token_in_query": []}]
    operation["security"] = by_token if scope == READ_TOKEN else [{"key": [scope] if scope else []}]


def _event_schema(data: Json) -> Json:
    """Of each event of a stream."""
    text = {"type": "string"}
    encoded = text | {"contentMediaType": "application/json", "contentSchema": data}
    return {"type": "object", "properties": {"id": text, "event": text, "data": encoded}, "required": ["event", "data"]}
