"""Sending a batch's entries in order, a bounded number at a time, and writing down their results."""

import asyncio
from collections.abc import Callable, Iterable
from typing import BinaryIO

from turnfleet.cli.batch import results
from turnfleet.cli.batch.budget import Budget
from turnfleet.cli.batch.entries import Defaults
from turnfleet.cli.batch.ledger import Ledger, Unsent
from turnfleet.cli.batch.results import Sent
from turnfleet.cli.terminal import note
from turnfleet_broker.client import checked
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import Conflict, InvalidRequest, NotFound, Overloaded
from turnfleet_broker.results import Result

_PATIENCE_SECONDS = 30
_SILENCE = (
    f"No turn has ended for {_PATIENCE_SECONDS} s. Is a coordinator running, and does a call wait for a person? "
    "See `turnfleet status` and `turnfleet approvals`."
)
_OVERLOADED_SECONDS = 1


class Sender:
    def __init__(self, client: Client, ledger: Ledger, budget: Budget, batch: str, defaults: Defaults) -> None:
        self._client, self._ledger, self._budget, self._batch, self._defaults = client, ledger, budget, batch, defaults
        self._flying: dict[asyncio.Task[Result], Sent] = {}
        self._ended: asyncio.Queue[asyncio.Task[Result]] = asyncio.Queue()
        self._remarks: set[str] = set()

    async def recall(self) -> None:
        """Settle whether the turn that an earlier run was just sending has arrived."""
        for sent, accepted in self._ledger.flying():
            try:
                if not accepted:
                    await self._client.turn(sent.conversation, sent.turn).status()
                self._ledger.confirm(sent)
            except NotFound:
                self._ledger.forget(sent)

    async def run(self, entries: Iterable[Unsent], most: int, file: BinaryIO, on_result: Callable[[], None]) -> bool:
        """Until nothing is in flight. False if the budget ran out before the entries did."""
        self._file, self._on_result, all_sent = file, on_result, True
        try:
            for sent, _ in self._ledger.flying():
                self._follow(sent, self._client.turn(sent.conversation, sent.turn))
            for unsent in entries:
                if not (all_sent := await self._send(unsent, most)):
                    break
            while self._flying:
                await self._collect()
            return all_sent
        finally:
            for task in self._flying:
                task.cancel()
            await asyncio.gather(*self._flying, return_exceptions=True)

    async def _make_room(self, most: int) -> bool:
        while not (self._ended.empty() and len(self._flying) < most and self._budget.allows_another(len(self._flying))):
            if not self._flying:
                return False
            await self._collect()
        return True

    async def _send(self, unsent: Unsent, most: int) -> bool:
        key, entry = f"{self._batch}:{unsent.name}:{unsent.attempts}", unsent.entry
        turn_id, arguments = checked.turn_id(key), self._defaults.arguments(entry, self._batch)
        sent = Sent(unsent.line, entry.id, entry.conversation or turn_id, turn_id, self._batch, unsent.name)
        while await self._make_room(most):
            self._ledger.take_off(sent)
            try:
                turn = await self._client.send(**arguments, idempotency_key=key, priority="background")
            except Overloaded as error:
                self._ledger.forget(sent)
                self._remark(f"Waiting, as {error}.")
                await (self._collect() if self._flying else asyncio.sleep(_OVERLOADED_SECONDS))
                continue
            except (InvalidRequest, Conflict) as error:
                self._write(sent, Result("failed", f"it was not accepted: {error}"))
            else:
                self._ledger.confirm(sent)
                self._follow(sent, turn)
            return True
        return False

    def _follow(self, sent: Sent, turn: Turn) -> None:
        task = asyncio.create_task(_result(turn))
        task.add_done_callback(self._ended.put_nowait)
        self._flying[task] = sent

    async def _collect(self) -> None:
        hint = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._remark, _SILENCE)
        try:
            task = await self._ended.get()
        finally:
            hint.cancel()
        self._write(self._flying.pop(task), task.result())

    def _write(self, sent: Sent, result: Result) -> None:
        ended = results.write(self._file, sent, result)
        self._ledger.land(ended)
        self._budget.pay(ended)
        self._on_result()

    def _remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.add(text)
            note(text)


async def _result(turn: Turn) -> Result:
    try:
        return await turn.result()
    except NotFound:
        return Result("cancelled", "the conversation was deleted, or Redis has lost it; its cost is not counted")
