"""The routes against `Client`, and against the guide."""

import inspect
import re
from pathlib import Path

import pytest

from tests.support.fleet import app
from turnfleet import Client, Turn
from turnfleet_broker.client.admin import Admin

NO_ROUTE = {"close", "for_tenant", "admin", "conversation"}
OF_A_TURN = {"cancel": "cancel_turn", "result": "turn", "status": "turn"}
# An argument's name over HTTP. None: the key fixes the tenant, and the caller ends a wait by hanging up.
RENAMED = {
    "turn_id": "turn",
    "call_id": "call",
    "request_id": "call",
    "path": "file",
    "idempotency_key": "Idempotency-Key",
    "selection": "labels",
    "tenant": None,
    "as_tenant": None,
    "timeout": None,
}
RENAMED_IN = {
    "put_file": {"data": None, "context": "Turnfleet-Context"},
    "admin_import": {"source": None},
    "admin_cancel": {"reason": "because"},
}


@pytest.fixture
async def web(serve):
    return await serve(app(), coordinators=0, tool_workers=0)


def public(kind):
    return {name: each for name, each in vars(kind).items() if not name.startswith("_")}


async def test_every_public_method_has_a_route_that_takes_all_its_arguments(web):
    operations = {operation["operationId"]: operation for _, _, operation in await web.operations()}
    methods = [
        *((name, each) for name, each in public(Client).items() if name not in NO_ROUTE),
        *((OF_A_TURN.get(name, name), each) for name, each in public(Turn).items() if name not in NO_ROUTE),
        *((f"admin_{name.rstrip('_')}", each) for name, each in public(Admin).items()),
    ]
    for name, method in methods:
        assert name in operations, f"{method.__qualname__} has no route"
        taken = {each["name"] for each in operations[name].get("parameters", ())}
        if body := operations[name].get("requestBody", {}).get("content", {}).get("application/json"):
            taken |= web.document["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["properties"].keys()
        renamed = RENAMED | RENAMED_IN.get(name, {})
        wanted = {renamed.get(each, each) for each in inspect.signature(method).parameters} - {"self", None}
        assert wanted <= taken, f"the route of {method.__qualname__} lacks {wanted - taken}"


async def test_the_guide_lists_the_routes_with_their_scopes(web):
    listed = {}
    for row in (Path(__file__).parents[2] / "docs/http.md").read_text().splitlines():
        if re.match(r"\| `(GET|POST|PUT) ", row):
            routes, scope = row.split("|")[1:3]
            for route in re.findall("`(.*?)`", routes):
                method, path = route.replace("~", "/conversations/{conversation}").split()
                listed[method, f"/v1{path}"] = None if "/visible/" in path else re.findall("`(.*?)`", scope)

    assert listed == {(method, path): each["security"][0].get("key") for method, path, each in await web.operations()}
