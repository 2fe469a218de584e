"""Every model call goes through here: it waits for the rate limit, is timed and billed, and may hold the fleet."""

import asyncio
import time
from collections.abc import Callable, Mapping

from turnfleet_broker import genai
from turnfleet_broker.transcript import INTERRUPTED
from turnfleet_worker import metrics
from turnfleet_worker.loop.causes import CREDENTIALS, Cause
from turnfleet_worker.model.api import Api
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.governor import Governor, Permit
from turnfleet_worker.model.holds import Holds
from turnfleet_worker.model.prices import Price, bill, rated_as
from turnfleet_worker.model.request import Request


class Caller:
    def __init__(
        self,
        api: Api,
        governor: Governor,
        holds: Holds,
        prices: Mapping[str, Price],
        charge: Callable[[str, float | None], None],
    ) -> None:
        self._charge = charge
        self._api, self._governor, self._holds, self._prices = api, governor, holds, prices
        self._waiting: set[asyncio.Timeout] = set()

    def defer_waiting(self) -> None:
        """Calls that have not begun give up, so that another coordinator can make them."""
        while self._waiting:
            self._waiting.pop().reschedule(0)

    async def call(
        self,
        request: Request,
        draft: Draft,
        agent: str,
        tenant: str,
        background: bool,
        on_news: Callable[[], None] = lambda: None,
    ) -> None:
        """Fill the draft, or raise `ModelError`. Either way, and if cancelled, the draft has its usage and cost."""
        permit = await self._admit(request, tenant, background)
        series = metrics.of_model(agent, request.model)
        began, outcome, timed = time.monotonic(), INTERRUPTED, False

        def time_first_token() -> None:
            nonlocal timed
            if not timed and draft.has_content:
                timed = True
                series.first_token.observe(time.monotonic() - began)
            on_news()

        with genai.chat(request.model, request.headers["turnfleet-purpose"]) as span:
            try:
                await self._api.stream(request, draft, permit.answered, time_first_token)
                outcome = "ok"
                self._holds.worked(request.model, began)
            except ModelError as error:
                outcome = error.cause
                if error.cause in CREDENTIALS and await self._holds.struck(request, error):
                    raise ModelError(Cause.HELD, error.detail) from None
                raise
            finally:
                if draft.raw_usage or draft.has_content:
                    draft.usage, draft.cost_usd = bill(self._prices, request.model, request.fast, draft.raw_usage)
                permit.settle(draft.usage)
                self._charge(tenant, draft.cost_usd)
                series.count_call(outcome, time.monotonic() - began, draft.usage, draft.cost_usd)
                if span:
                    genai.end_chat(span, draft.usage, draft.stop_reason, draft.text)

    async def _admit(self, request: Request, tenant: str, background: bool) -> Permit:
        model = rated_as(request.model, request.fast)
        try:
            async with asyncio.timeout(None) as waiting:
                self._waiting.add(waiting)
                return await self._governor.admit(model, request.uncached_tokens, tenant, background)
        except TimeoutError:
            raise ModelError(Cause.DEFERRED, "its coordinator left while it waited for the rate limit") from None
        finally:
            self._waiting.discard(waiting)
