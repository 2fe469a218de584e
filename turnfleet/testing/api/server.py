"""The server: checks each request, asks the script, and keeps the books."""

import inspect
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any, Self

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from .cache import Lookup, PromptCache, input_usage
from .checks import MAX_BODY_BYTES, Checked, check_body_size, check_can_answer, check_prompt, not_json
from .errors import Rejected
from .models import ModelSpec, find_model
from .playback import Playback
from .rate_limits import Allowance, RateLimits
from .request import Request
from .responses import error_response, json_response, send_stream, send_whole
from .script import Fault, Reply, Script
from .wire import Json

_log = logging.getLogger(__name__)
_HOST = "127.0.0.1"


class ScriptedAPI:
    """A Messages API that answers from a script. Enter it with `async with`, and point the SDK at `url`.

    Args:
        script: Answers to give in order, or a function from a request to its answer.
        port: 0 picks a free one.
        api_key: The only key to accept. By default any will do.
        models: Models to add, or other limits for known ones.
        rate_limits: Limits to enforce on each model.
        keep_requests: Whether to fill `requests`. Turn it off for long runs.
        clock: Seconds, for the cache and the rate limits.
        max_body_bytes: Larger bodies get a 413.
    """

    def __init__(
        self,
        script: Script,
        port: int = 0,
        api_key: str | None = None,
        models: Mapping[str, ModelSpec] | None = None,
        rate_limits: RateLimits | None = None,
        keep_requests: bool = True,
        *,
        clock: Callable[[], float] = time.monotonic,
        max_body_bytes: int = MAX_BODY_BYTES,
    ) -> None:
        self.script = script
        self.port = port
        self.api_key = api_key
        self.models = dict(models or {})
        self.requests: list[Request] = []
        """The accepted requests, in order."""
        self.rejected: list[str] = []
        """Why the rules refused a request, or the script failed. Most tests want this empty."""
        self.open_streams = 0
        """Accepted requests whose caller still waits for the end."""
        self.served = 0
        """How many requests were accepted."""
        self.throttled = 0
        """How many requests got a 429 from `rate_limits`."""
        self._keep_requests = keep_requests
        self._max_body_bytes = max_body_bytes
        self._cache = PromptCache(clock)
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(rate_limits or RateLimits(), clock))
        self._paused_at: deque[bytes] = deque(maxlen=1000)

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    @property
    def script(self) -> Script:
        """May be replaced at any time; a new sequence starts from its first answer."""
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        if isinstance(script, str | Reply | Fault):
            raise TypeError("a script is a list of answers or a function, not a single answer")
        self._script = script
        self._answers_used = 0

    async def __aenter__(self) -> Self:
        app = web.Application(middlewares=[self._guard])
        app.router.add_post("/v1/messages", self._create_message)
        app.router.add_post("/v1/messages/count_tokens", self._count_tokens)
        app.router.add_get("/v1/models/{id}", self._describe_model)
        # A held stream is cancelled when its caller hangs up, and is not waited for at exit (0 would mean for ever).
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, _HOST, self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._authenticate(request.headers)
            return await handler(request)
        except web.HTTPException as error:
            return error_response(self._reject(f"{request.method} {request.path}: {error.reason}", error.status))
        except Rejected as error:
            return error_response(self._reject(error.message, error.status))

    def _authenticate(self, headers: Mapping[str, str]) -> None:
        key = headers.get("x-api-key") or headers.get("authorization", "").partition("Bearer ")[2]
        if not key:
            raise Rejected("An API key is required", status=401)
        if self.api_key not in (None, key):
            raise Rejected("Invalid API key", status=401)

    def _reject(self, message: str, status: int = 400) -> Fault:
        self.rejected.append(message)
        return Fault(status, message=message)

    async def _describe_model(self, http: web.Request) -> web.Response:
        name = http.match_info["id"]
        spec = find_model(name, self.models)
        return json_response(
            {
                "type": "model",
                "id": name,
                "display_name": name,
                "created_at": "2026-01-01T00:00:00Z",
                "lifecycle": "active",
                "max_input_tokens": spec.window,
                "max_tokens": spec.max_tokens,
                "capabilities": None,
            }
        )

    async def _count_tokens(self, http: web.Request) -> web.Response:
        _, checked = await self._read(http)
        return json_response({"input_tokens": checked.tokens})

    async def _read(self, http: web.Request) -> tuple[Request, Checked]:
        raw = await http.content.read()  # All of it, even if it is too large, so that the caller gets to hear why.
        check_body_size(len(raw), self._max_body_bytes)
        try:
            body: Any = msgspec.json.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise not_json(error) from None
        return Request(body, raw, http.headers), check_prompt(body, http.headers, self.models, self._paused_at)

    async def _create_message(self, http: web.Request) -> web.StreamResponse:
        request, checked = await self._read(http)
        check_can_answer(checked)
        allowance = self._allowances[request.model]
        lookup = self._cache.look_up(checked)
        if too_fast := allowance.admit(_limited_input(lookup.usage)):
            self.throttled += 1
            return error_response(too_fast, allowance.headers())

        request.usage = lookup.usage | {"output_tokens": 0}
        if checked.params.speed:
            request.usage["speed"] = checked.params.speed
        if self._keep_requests:
            self.requests.append(request)
        self.served += 1
        self.open_streams += 1
        try:
            return await self._respond(http, request, checked, lookup)
        finally:
            self.open_streams -= 1

    async def _respond(
        self, http: web.Request, request: Request, checked: Checked, lookup: Lookup
    ) -> web.StreamResponse:
        answer = await self._ask_script(request)
        # The input was charged on admission; a fault or a scripted usage changes what is due.
        request.usage.update(input_usage() if isinstance(answer, Fault) else answer.usage)
        allowance = self._allowances[request.model]
        allowance.charge(input_tokens=_limited_input(request.usage) - _limited_input(lookup.usage))
        if isinstance(answer, Fault):
            return error_response(answer, allowance.headers())

        self._cache.commit(lookup)
        playback = Playback(answer, checked, request.usage)
        send = send_stream if checked.params.stream else send_whole
        try:
            return await send(http, playback, allowance.headers())
        except Exception as error:  # Such as a part that is not JSON. The caller sees only a broken connection.
            self._reject(f"The reply could not be sent: {error!r}")
            raise
        finally:
            request.usage.update(playback.usage)
            allowance.charge(output_tokens=request.usage["output_tokens"] or 0)
            if answer.stop_reason == "pause_turn" and playback.content:
                self._paused_at.append(checked.prompt.read(playback.content[-1], "assistant").canonical)

    async def _ask_script(self, request: Request) -> Reply | Fault:
        """A script that fails gives a 400, which no client retries."""
        script = self._script
        answer: object
        if callable(script):
            try:
                answer = script(request)
                if inspect.isawaitable(answer):
                    answer = await answer
            except Exception as error:
                _log.exception("The script failed on %r", request)
                return self._reject(f"The script raised {error!r}")
        elif self._answers_used < len(script):
            answer = script[self._answers_used]
            self._answers_used += 1
        else:
            return self._reject(f"The script ran out: it has {len(script)} answers, and none for {request!r}")

        if isinstance(answer, str):
            return Reply(answer)
        if isinstance(answer, Reply | Fault):
            return answer
        return self._reject(f"The script answered {answer!r}, which is not a str, a Reply or a Fault")


def _limited_input(usage: Json) -> int:
    return int(usage["input_tokens"] or 0) + int(usage["cache_creation_input_tokens"] or 0)
