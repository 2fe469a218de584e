"""The intake: a stream that any Redis client may add to. Coordinators make a turn of each entry.

An entry is deleted once its partition has accepted or buried it, and offering it again changes nothing. A
conversation's entries are offered one after the other, so their order holds even between two relays.
"""

import asyncio
import logging
from collections import defaultdict
from functools import partial
from typing import Any

from turnfleet_broker import tracing
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.sending import enqueue
from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import Conflict, InvalidRequest, TurnfleetError
from turnfleet_broker.keys import intake_key
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import START
from turnfleet_broker.relay import metrics
from turnfleet_broker.relay.arrivals import Arrivals
from turnfleet_broker.relay.entry import MAX_ENTRY_BYTES, Entry
from turnfleet_broker.relay.held import Held
from turnfleet_broker.relay.lead import Lead, keep_doing

log = logging.getLogger("turnfleet")

_BATCH = 256


class Intake:
    def __init__(self, namespace: Namespace) -> None:
        settings, stream = namespace.settings, intake_key(namespace.settings.namespace)
        self._settings, self._connections = settings, _Borrowed(namespace)
        self._lead = Lead(settings, namespace.intake, "intake_take")
        self._arrivals = Arrivals(namespace.topology, stream)
        self._held, self._after = Held(), START
        self._done: list[str] = []

    async def run(self) -> None:
        try:
            await keep_doing(self._relay_some, "intake", self._settings.heartbeat_seconds)
        finally:
            await self._arrivals.close()
            await self._lead.let_go(" ".join(self._done), "", START, 0, 0)

    async def _relay_some(self) -> None:
        held, due = self._held, self._held.due()
        after, room = self._after if held else START, 0 if held.crowded else _BATCH
        taken = await self._lead.take(" ".join(self._done), " ".join(due), after, room, MAX_ENTRY_BYTES)
        self._done = []
        if taken is None:
            self._held = Held()
            return
        length, again, new = taken
        if again or new:
            await self._offer_again(due, again)
            await self._offer_new([Entry(self._settings.namespace, *each) for each in new])
        elif not room:
            await asyncio.sleep(min(held.due_in, self._settings.heartbeat_seconds))
        elif length > len(held):  # a failover has brought back entries that we had deleted
            self._held = Held()
        else:
            await self._arrivals.wait(after, min(held.due_in, self._settings.heartbeat_seconds))

    async def _offer_again(self, due: dict[str, str], read: list[list[Any]]) -> None:
        tried = {(id := each[0].decode()): due[id] for each in read}
        entries = [Entry(self._settings.namespace, *each) for each in read if len(each) > 1]
        self._held.tried(tried, gone=tried.keys() - {entry.id for entry in await self._offer(entries)})

    async def _offer_new(self, entries: list[Entry]) -> None:
        behind = [entry for entry in entries if entry.key in self._held]
        refused = await self._offer([entry for entry in entries if entry.key not in self._held])
        for entry in behind + refused:
            self._held.add(entry.key, entry.id)
        if entries:
            self._after = entries[-1].id

    async def _offer(self, entries: list[Entry]) -> list[Entry]:
        """Returns those that have to wait."""
        lines = defaultdict(list)
        for entry in entries:
            lines[entry.key].append(entry)
        return [entry for rest in await asyncio.gather(*map(self._offer_in_order, lines.values())) for entry in rest]

    async def _offer_in_order(self, line: list[Entry]) -> list[Entry]:
        for place, entry in enumerate(line):
            try:
                if reason := await self._send(entry):
                    await self._reject(entry, reason)
            except TurnfleetError:  # it is full, or Redis is away
                return line[place:]
            self._done.append(entry.id)
        return []

    async def _send(self, entry: Entry) -> str:
        """Returns why the entry can never become a turn, or nothing if it has."""
        try:
            arguments = entry.arguments()
            tracing.relay(arguments.pop("traceparent", ""))
            await _Sender(self._connections, entry).send(**arguments)
        except (InvalidRequest, Conflict) as error:
            return clean_text(str(error))
        except TurnfleetError:
            raise
        except Exception as error:  # a damaged conversation, say, which must not stop the others
            log.exception("an intake entry could not be sent", extra={"entry": entry.id})
            return f"it could not be sent ({type(error).__name__})"
        metrics.ACCEPTED.inc()
        return ""

    async def _reject(self, entry: Entry, reason: str) -> None:
        letter = entry.receipt, entry.id, reason, entry.as_json(), entry.reply_to
        if await self._connections.run("intake_reject", entry.key, *letter):
            log.warning("an intake entry went to the dead letters", extra={"entry": entry.id})
            metrics.REJECTED.inc()


class _Borrowed(Connections):
    """The coordinator's own. The timeout is short, so that a shard that is away holds up only its own entries."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__(namespace.settings, namespace.topology.patience)
        self._namespace = namespace


class _Sender(Client):
    """Checks an entry exactly as any caller's turn is checked."""

    def __init__(self, connections: Connections, entry: Entry) -> None:
        self.tenant, self._connections = entry.tenant, connections
        self._enqueue = partial(enqueue, reply_to=entry.reply_to, receipt=entry.receipt)
