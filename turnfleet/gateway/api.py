"""The Litestar application."""

from functools import cache, partial

from litestar import Litestar, Router
from litestar.types import ASGIApp

from turnfleet.gateway import openapi, problems
from turnfleet.gateway.access import READ_TOKEN, check_access, share_with_origins
from turnfleet.gateway.call import Call
from turnfleet.gateway.routes import admin, conversations, files, pages, people, turns
from turnfleet.gateway.shortcut import with_shortcut

MAX_BODY_BYTES = 1 << 20
"""Unless the route allows more."""


@cache
def api() -> ASGIApp:
    for_pages = Router(
        "/v1",
        route_handlers=pages.ROUTES,
        opt={"scope": READ_TOKEN},
        middleware=[share_with_origins],
        exception_handlers={Exception: partial(problems.answer, discreet=True)},
    )
    routers = [
        Router("/v1", route_handlers=[*turns.ROUTES, *conversations.ROUTES]),
        Router("/v1", route_handlers=[*people.ROUTES, *files.ROUTES], opt={"scope": "approve"}),
        Router("/v1/admin", route_handlers=admin.ROUTES, opt={"scope": "admin"}),
        for_pages,
    ]
    routed = Litestar(
        [*routers, openapi.route_for(routers)],
        before_request=check_access,  # type: ignore[arg-type]
        request_class=Call,
        request_max_body_size=MAX_BODY_BYTES,
        exception_handlers={Exception: problems.answer},
        openapi_config=None,
        logging_config=None,
        debug=False,  # whatever LITESTAR_DEBUG says
        pdb_on_exception=False,
    )
    return with_shortcut(routed)
