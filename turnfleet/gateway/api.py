"""The Litestar application."""

from functools import partial

from litestar import Litestar, Router
from litestar.datastructures import State
from litestar.types import ASGIApp

from turnfleet.app import App
from turnfleet.gateway import openapi, problems
from turnfleet.gateway.access import READ_TOKEN, Access, share_with_origins
from turnfleet.gateway.call import Call
from turnfleet.gateway.routes import conversations, files, pages, people, turns
from turnfleet.gateway.shortcut import with_shortcut
from turnfleet.gateway.streams import Waits
from turnfleet.gateway.tokens import ReadTokens

MAX_BODY_BYTES = 1 << 20
"""Unless the route allows more."""


def build_api(app: App, access: Access, tokens: ReadTokens, waits: Waits) -> ASGIApp:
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
        for_pages,
    ]
    api = Litestar(
        [*routers, openapi.route_for(routers)],
        before_request=access.check,  # type: ignore[arg-type]
        request_class=Call,
        request_max_body_size=MAX_BODY_BYTES,
        exception_handlers={Exception: problems.answer},
        state=State({"access": access, "agents": frozenset(app.agents), "tokens": tokens, "waits": waits}),
        openapi_config=None,
        logging_config=None,
        debug=False,  # whatever LITESTAR_DEBUG says
        pdb_on_exception=False,
    )
    return with_shortcut(api)
