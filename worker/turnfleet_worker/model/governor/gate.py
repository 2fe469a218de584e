"""One coordinator's way to one model. Steps spend from a grant, which is renewed behind their backs."""

import asyncio
import time
from collections.abc import Mapping

from turnfleet_broker.errors import Unavailable
from turnfleet_broker.runtime.rates import KINDS, Account, Amounts, Bucket, Report
from turnfleet_broker.waiting import wait_at_most
from turnfleet_worker.model.governor import metrics
from turnfleet_worker.model.governor.budget import Budget, refill
from turnfleet_worker.model.governor.headers import pause_seconds, stated_buckets
from turnfleet_worker.model.governor.limits import RateLimit
from turnfleet_worker.model.governor.line import Line, Waiter

IDLE_SECONDS = 3600
_SHORTEST_WAIT = 0.02
_LONGEST_WAIT = 0.25
"""Others may hand back what they did not use, so a long wait can end early."""


class Gate:
    def __init__(self, model: str, limit: RateLimit, account: Account) -> None:
        self._model, self._limit, self._account = model, limit, account
        sizes = {kind: getattr(limit, name) for kind, name in KINDS.items()}
        self._configured = [Bucket(kind, size, limit.period * 1000, size) for kind, size in sizes.items() if size]
        self._budget, self._line = Budget(), Line()
        self._report_due = asyncio.Event()
        self._learnt: list[Bucket] | None = None
        self._learnt_is_news = False
        self._pause_to_report = 0.0
        self._coordinators = 1
        self._inside = 0
        self._used_at = self._saving_since = time.monotonic()
        self._limited_until = 0.0

    def throttled(self, background: bool) -> int:
        """The steps that wait because of a limit. A busy coordinator's also wait for their next grant, or for CPU."""
        return self._line.lengths[background] if time.monotonic() < self._limited_until else 0

    async def enter(self, input_tokens: int, tenant: str, background: bool) -> Amounts:
        """Wait for the request's turn, and return the estimate that it was charged."""
        cost, first = self._budget.estimate(input_tokens), self._line.first()
        if first is None and self._spend(cost, background):
            return cost
        waiter = Waiter(input_tokens, tenant, background, asyncio.get_running_loop().create_future())
        began = time.monotonic()
        self._line.add(waiter)
        if self._line.first() is waiter:
            self._admit_waiters()
            self._report_due.set()
        try:
            return await waiter.admitted
        except asyncio.CancelledError:
            if waiter.admitted.cancelled():
                self._line.discard(waiter)
            else:  # admitted at the same moment
                self.arrived(cost := waiter.admitted.result())
                self.leave(cost, Amounts())
            raise
        finally:
            priority = "background" if background else "interactive"
            metrics.WAIT.labels(self._model, priority).observe(time.monotonic() - began)

    def hear(self, status: int, headers: Mapping[str, str]) -> None:
        if status == 429 and (seconds := pause_seconds(headers)):
            self._budget.pause(seconds)
            self._pause_to_report = self._budget.paused_until
            self._report_due.set()
        buckets = stated_buckets(headers, self._limit)
        if buckets or status == 200:  # an error may come from a proxy, which knows of no limits
            changed = self._learnt is None or len(buckets) != len(self._learnt)
            if changed or any(bucket.remaining < bucket.size / 2 for bucket in buckets):
                self._report_due.set()
            self._learnt, self._learnt_is_news = buckets, True

    def arrived(self, estimate: Amounts) -> None:
        """The API has counted the request, or never will."""
        self._budget.unanswered -= estimate

    def leave(self, estimate: Amounts, used: Amounts) -> None:
        self._inside -= 1
        self._used_at = time.monotonic()
        self._budget.correct(estimate, used)
        if self._budget.runs_low:
            self._report_due.set()

    async def run_until_idle(self) -> None:
        with self._account.watching(self._report_due.set):
            while True:
                self._report_due.clear()
                wait = await self._renew()
                if self._admit_waiters():
                    self._report_due.set()
                if self._line.first():
                    wait = min(max(wait, _SHORTEST_WAIT), _LONGEST_WAIT, self._account.renew_seconds)
                elif self._inside or time.monotonic() - self._used_at < IDLE_SECONDS:
                    wait = self._account.renew_seconds
                else:
                    break
                await wait_at_most(self._report_due, wait)
        for name in KINDS.values():
            metrics.HEADROOM.remove(self._model, name)

    def _spend(self, cost: Amounts, background: bool) -> bool:
        if not self._budget.spend(cost, background):
            return False
        self._inside += 1
        if self._budget.runs_low:
            self._report_due.set()
        return True

    def _admit_waiters(self) -> bool:
        """Return whether there were any that could go."""
        inside = self._inside
        while waiter := self._line.first():
            if not waiter.admitted.cancelled():
                if not self._spend(cost := self._budget.estimate(waiter.input_tokens), waiter.background):
                    break
                waiter.admitted.set_result(cost)
            self._line.serve(waiter)
        return self._inside > inside

    async def _renew(self) -> float:
        """Return how long the first in line has to wait."""
        budget, report = self._budget, self._report()
        try:
            grant = await self._account.exchange(report)
        except Unavailable:
            self._go_on_alone()
            return 0
        interactive_only = report.need is not None and not report.background
        budget.renew(report.total, grant.amounts, self._account.grant_seconds, interactive_only)
        budget.pause(grant.pause)
        budget.known, self._coordinators = grant.known, grant.coordinators
        for name, share in zip(KINDS.values(), grant.headroom, strict=True):
            metrics.HEADROOM.labels(self._model, name).set(share)
        self._saving_since = time.monotonic()
        if wait := max(grant.wait, grant.pause):
            self._limited_until = self._saving_since + self._account.grant_seconds
        return wait

    def _report(self) -> Report:
        budget, first = self._budget, self._line.first()
        report = Report(
            total=budget.total,
            charged=budget.charged,
            unanswered=budget.unanswered,
            configured=self._configured,
            learnt=self._learnt if self._learnt_is_news else None,
            pause_ms=max(0, int((self._pause_to_report - time.monotonic()) * 1000)),
            need=budget.estimate(first.input_tokens) if first else None,
            background=first is not None and first.background,
        )
        self._learnt_is_news, self._pause_to_report = False, 0
        return report

    def _go_on_alone(self) -> None:
        """Without Redis, a coordinator spends its share of what the buckets gain."""
        budget, now = self._budget, time.monotonic()
        share = refill(self._configured + (self._learnt or []), (now - self._saving_since) / self._coordinators)
        if (first := self._line.first()) and not share.covers(budget.estimate(first.input_tokens)):
            share = Amounts()  # save up for it
        else:
            self._saving_since = now
        budget.renew(budget.total, share, 2 * max(1, self._account.grant_seconds), interactive_only=False)
        budget.known |= self._learnt is not None
        self._learnt_is_news = self._learnt is not None
        self._report_due.set()
