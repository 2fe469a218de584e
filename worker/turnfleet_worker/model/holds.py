"""An expired key should not fail a whole backlog. After a few such faults in a row, turns wait until it works again."""

import asyncio
import logging
import math
import time
from collections import Counter

from turnfleet_broker.runtime.accounts import Accounts
from turnfleet_worker import metrics
from turnfleet_worker.loop.causes import CREDENTIALS, PASSING
from turnfleet_worker.model.api import Api
from turnfleet_worker.model.draft import Draft
from turnfleet_worker.model.errors import ModelError
from turnfleet_worker.model.request import Request, plain_request

log = logging.getLogger("turnfleet")

_STRIKES = 3


class Holds:
    """By model, since a key may be good for one and not for another. Each process probes with its own key."""

    def __init__(self, api: Api, accounts: Accounts) -> None:
        self._api, self._accounts = api, accounts
        self._streaks: Counter[str] = Counter()
        self._struck_at: dict[str, float] = {}
        self._held: dict[str, tuple[str, Request]] = {}
        self._working: set[str] = set()
        self._news: asyncio.Queue[str] = asyncio.Queue()

    @property
    def count(self) -> int:
        return len(self._held)

    def reason(self, model: str) -> str:
        """Why the model's turns wait; empty if they do not."""
        return self._held[model][0] if model in self._held else ""

    def worked(self, model: str, began: float = math.inf) -> None:
        """A reply that began before the last fault, on the monotonic clock, says nothing of the key as it is now."""
        if model not in self._working and began > self._struck_at.get(model, -math.inf):
            self._working.add(model)
            self._streaks.pop(model, None)
            self._news.put_nowait(model)

    async def struck(self, request: Request, error: ModelError) -> bool:
        """Count a fault, and say whether its turn is to wait. If the model has never worked, the set-up is wrong."""
        model = request.model
        self._working.discard(model)
        self._struck_at[model] = time.monotonic()
        self._streaks[model] += 1
        streak = self._streaks[model]
        if model not in self._held:
            strikes = await self._accounts.strike(model)
            if strikes and max(strikes, streak) >= _STRIKES and model not in self._held:
                self._held[model] = error.detail, plain_request(model, request.options, "probe", 1, "", "ping")
                metrics.HELD.labels(model).set(1)
                log.error("holding turns until the model works again", extra={"model": model, "cause": error.cause})
        return model in self._held

    async def publish(self) -> None:
        while True:
            await self._accounts.worked(await self._news.get())

    async def probe(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            for model, (_, request) in list(self._held.items()):
                if await self._answers(request):
                    del self._held[model]
                    self.worked(model)
                    metrics.HELD.labels(model).set(0)
                    log.warning("the model works again", extra={"model": model})
                else:  # else the count would expire, and each coordinator that starts would fail some turns
                    await self._accounts.strike(model)

    async def _answers(self, request: Request) -> bool:
        try:
            await self._api.stream(request, Draft("probe", ()), lambda *_: None, lambda: None)
        except ModelError as error:
            return error.cause not in CREDENTIALS | PASSING
        return True
