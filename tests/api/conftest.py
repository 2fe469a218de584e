from contextlib import AsyncExitStack

import anthropic
import pytest

from turnfleet.testing.api import ScriptedAPI


@pytest.fixture
async def serve():
    """Start a server, and give it with a real SDK client."""
    async with AsyncExitStack() as stack:

        async def serve(script=lambda request: "ok", **options):
            api = await stack.enter_async_context(ScriptedAPI(script, **options))
            http = anthropic.DefaultAioHttpClient(verify=False)  # There is no TLS, and loading certificates is slow.
            client = anthropic.AsyncAnthropic(
                base_url=api.url, api_key="key", max_retries=0, timeout=30, http_client=http
            )
            return api, await stack.enter_async_context(client)

        yield serve
