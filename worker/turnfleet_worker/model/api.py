"""Posting a request and reading its stream. The SDK only says where to, and as whom."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache

import anthropic
import httpx2
import msgspec
from yarl import URL

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.loop.causes import Cause
from turnfleet_worker.model import errors, http
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import Request
from turnfleet_worker.model.sse import Parser

_MAX_ERROR_BYTES = 1 << 20
_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)


class Api:
    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        """Whatever is not given comes from the SDK's own variables."""
        try:
            self._sdk = sdk = anthropic.AsyncAnthropic(base_url=url, api_key=key, open_telemetry=False)
        except anthropic.AnthropicError as error:
            raise ConfigError(f"the model's credentials cannot be loaded: {error}") from None
        if not (sdk.api_key or sdk.auth_token or sdk.credentials):
            raise ConfigError("there is no key for the model; set ANTHROPIC_API_KEY")
        # A key from a file often ends in a newline.
        sdk.api_key, sdk.auth_token = sdk.api_key and sdk.api_key.strip(), sdk.auth_token and sdk.auth_token.strip()
        self._headers = {name.lower(): value for name, value in sdk.default_headers.items() if isinstance(value, str)}
        self._lines = lru_cache(64)(lambda *own: http.header_lines(self._merged(dict(own))))
        self._url = URL(str(sdk.base_url))
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.user:
            raise ConfigError("ANTHROPIC_BASE_URL must be an http or https URL without a user name")
        try:
            self._endpoint = http.Endpoint(self._url / "v1/messages")
            self._lines()
        except ValueError as error:
            raise ConfigError(f"the model cannot be called: {error}") from None

    async def aclose(self) -> None:
        self._endpoint.close()
        await self._sdk.close()

    async def stream(
        self,
        request: Request,
        draft: Draft,
        on_headers: Callable[[int, Mapping[str, str]], None],
        on_news: Callable[[], None],
    ) -> None:
        """Feed the draft until it is complete, or raise `ModelError`."""
        response = _Response(draft, on_headers, on_news)
        cause, detail = await self._post(request, response)
        if not draft.complete:
            raise response.error() or ModelError(cause, detail)

    async def _post(self, request: Request, response: "_Response") -> tuple[Cause, str]:
        """What is to blame if the reply is not complete."""
        stall, most = request.options.stall_timeout, request.options.step_timeout
        try:
            if self._sdk.custom_auth:
                async with self._signed(self._sdk.custom_auth, request, response) as lines:
                    await self._endpoint.post(lines, request.body, response.begin, silence=stall, most=most)
            else:
                lines = self._lines(*request.headers.items())
                await self._endpoint.post(lines, request.body, response.begin, silence=stall, most=most)
        except http.Overdue:
            return Cause.STALLED, f"the reply took more than {most:g} s"
        except TimeoutError:
            return Cause.STALLED, f"the model did not connect, or sent nothing for {stall:g} s"
        except http.ProxyRefused as error:
            return Cause.CONNECTION, str(error)
        except OSError as error:
            return Cause.CONNECTION, f"the connection failed ({type(error).__name__})"
        except anthropic.AnthropicError as error:  # such as a token that could not be refreshed
            return Cause.AUTHENTICATION, f"the credentials failed ({type(error).__name__})"
        return Cause.CONNECTION, "the stream ended early"

    def _merged(self, own: dict[str, str]) -> dict[str, str]:
        betas = ",".join(filter(None, (each.get("anthropic-beta") for each in (self._headers, own))))
        return self._headers | own | ({"anthropic-beta": betas} if betas else {})

    @contextlib.asynccontextmanager
    async def _signed(self, auth: httpx2.Auth, request: Request, response: "_Response") -> AsyncIterator[bytes]:
        """For tokens that expire: the SDK adds a fresh one, and forgets one that the API refuses."""
        unsigned = httpx2.Request(
            "POST", str(self._url), headers=self._merged(request.headers), stream=httpx2.ByteStream(b"")
        )
        async with contextlib.aclosing(auth.async_auth_flow(unsigned)) as flow:
            yield http.header_lines((await anext(flow)).headers)
            with contextlib.suppress(StopAsyncIteration):
                await flow.asend(httpx2.Response(response.status))


class _Response:
    __slots__ = ("_draft", "_headers", "_on_headers", "_on_news", "_parser", "_refusal", "status")

    def __init__(
        self, draft: Draft, on_headers: Callable[[int, Mapping[str, str]], None], on_news: Callable[[], None]
    ) -> None:
        self._draft, self._on_headers, self._on_news = draft, on_headers, on_news
        self._parser, self._refusal, self.status = Parser(), b"", 0

    def begin(self, status: int, headers: Mapping[str, str]) -> Callable[[bytes], None]:
        self.status, self._headers = status, headers
        self._on_headers(status, headers)
        return self._feed if status == 200 else self._keep

    def error(self) -> ModelError | None:
        if self.status in (0, 200):
            return None
        try:
            body = msgspec.json.decode(self._refusal)
        except ValueError:  # a proxy's page, say
            body = self._refusal.decode(errors="replace").strip()
            if "html" in self._headers.get("content-type", "").lower():  # its markup would seem to blame content
                body = title[1].strip() if (title := _TITLE.search(body)) else "a web page"
        return errors.from_response(self.status, body, self._headers)

    def _feed(self, chunk: bytes) -> None:
        self._draft.feed(self._parser.feed(chunk))
        self._on_news()

    def _keep(self, chunk: bytes) -> None:
        self._refusal += chunk
        if len(self._refusal) > _MAX_ERROR_BYTES:
            raise ConnectionError
