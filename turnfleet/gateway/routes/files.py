"""A conversation's workspace. No permission is asked, and a file may be what an approved command is about to run."""

from typing import Annotated, Any

import msgspec
from litestar import Response, get, put
from litestar.params import HeaderParameter, PathParameter

from turnfleet.gateway.call import CONVERSATION, Call, Id, utf8
from turnfleet_broker.content import MAX_INPUT_BYTES
from turnfleet_broker.errors import InvalidRequest

BYTES = "application/octet-stream"
_FILE = f"{CONVERSATION}/files/{{file:str}}"

File = Annotated[str, PathParameter(description="Its path in the workspace, percent-encoded.")]
Context = Annotated[
    str | None, HeaderParameter(name="Turnfleet-Context", description="A JSON object, for the workspace's set-up.")
]


@put(_FILE, operation_id="put_file", status_code=204, request_max_body_size=MAX_INPUT_BYTES, opt={"takes": BYTES})
async def put_file(request: Call, conversation: Id, file: File, context: Context = None) -> None:
    """Write a file, also before the conversation's first turn."""
    content = await request.content()
    await request.fleet.put_file(conversation, file, content, context=_json_object(utf8(context)))


@get(_FILE, operation_id="get_file", media_type=BYTES, opt={"gives": BYTES})
async def get_file(request: Call, conversation: Id, file: File) -> Response[bytes]:
    """Read a file."""
    return Response(await request.fleet.get_file(conversation, file), headers={"content-disposition": "attachment"})


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=dict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"Turnfleet-Context must be a JSON object: {error}") from None


ROUTES = [put_file, get_file]
