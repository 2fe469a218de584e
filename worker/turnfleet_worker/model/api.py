"""Posting a request through the SDK, and reading its stream ourselves."""

from collections.abc import Callable

import anthropic
import httpx2

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.model import errors
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import Request
from turnfleet_worker.model.sse import Parser


class Api:
    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        """Whatever is not given comes from the SDK's own variables."""
        # The coordinator's slots bound the connections, and retries are decided in the log.
        http = anthropic.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0, keepalive_expiry=30))
        try:
            self._sdk = anthropic.AsyncAnthropic(
                base_url=url, api_key=key, http_client=http, max_retries=0, open_telemetry=False
            )
        except anthropic.AnthropicError as error:
            raise ConfigError(f"the model's credentials cannot be loaded: {error}") from None
        if not (self._sdk.api_key or self._sdk.auth_token or self._sdk.credentials):
            raise ConfigError("there is no key for the model; set ANTHROPIC_API_KEY")

    async def aclose(self) -> None:
        await self._sdk.close()

    async def stream(self, request: Request, draft: Draft, on_news: Callable[[], None]) -> None:
        """Feed the draft until it is complete, or raise `ModelError`."""
        try:
            response = await self._sdk.post(
                "/v1/messages",
                cast_to=httpx2.Response,
                content=request.body,
                options={"headers": request.headers},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            assert isinstance(response, httpx2.Response)
            del request  # it may be large, and the reply long
            try:
                parser = Parser()
                async for chunk in response.aiter_bytes():
                    draft.feed(parser.feed(chunk))
                    on_news()
            finally:
                await response.aclose()
        except anthropic.APIStatusError as error:
            raise errors.from_response(error.status_code, error.body, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError, OSError) as error:
            if not draft.complete:
                raise ModelError("connection", f"the connection failed ({type(error).__name__})") from None
        if not draft.complete:
            raise ModelError("connection", "the stream ended early")
