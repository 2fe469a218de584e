"""Posting a request through the SDK, and reading its stream ourselves."""

from collections.abc import Callable, Mapping
from functools import cache

import aiohttp
import anthropic
import httpx2

from turnfleet_broker.errors import ConfigError
from turnfleet_worker.loop.causes import Cause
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

    async def stream(
        self,
        request: Request,
        draft: Draft,
        on_headers: Callable[[int, Mapping[str, str]], None],
        on_news: Callable[[], None],
    ) -> None:
        """Feed the draft until it is complete, or raise `ModelError`."""
        stall = request.options.stall_timeout
        try:
            response = await self._sdk.post(
                "/v1/messages",
                cast_to=httpx2.Response,
                content=request.body,
                options={"headers": request.headers, "timeout": _timeout(stall)},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            assert isinstance(response, httpx2.Response)
            try:
                on_headers(response.status_code, response.headers)
                parser = Parser()
                async for chunk in response.aiter_bytes():
                    draft.feed(parser.feed(chunk))
                    on_news()
            finally:
                await response.aclose()
        except anthropic.APIStatusError as error:
            on_headers(error.status_code, error.response.headers)
            raise errors.from_response(error.status_code, error.body, error.response.headers) from None
        except (anthropic.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            failure = ModelError(Cause.STALLED, f"the model did not connect, or sent nothing for {stall:g} s")
        except (anthropic.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            failure = ModelError(Cause.CONNECTION, f"the connection failed ({type(error).__name__})")
        except anthropic.AnthropicError as error:  # such as a token that could not be refreshed
            failure = ModelError(Cause.AUTHENTICATION, f"the credentials failed ({type(error).__name__})")
        else:
            failure = ModelError(Cause.CONNECTION, "the stream ended early")
        if not draft.complete:
            raise failure


@cache
def _timeout(stall: float) -> httpx2.Timeout:
    return httpx2.Timeout(None, connect=10, read=stall)
