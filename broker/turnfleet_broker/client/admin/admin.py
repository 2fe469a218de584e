"""The operator's calls."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from turnfleet_broker import keys
from turnfleet_broker.client import checked
from turnfleet_broker.client.admin import checkup, dead, exporting, finding, importing, pausing, retrying, status
from turnfleet_broker.client.admin.finding import Place, Row, change_each
from turnfleet_broker.client.admin.reading import Source
from turnfleet_broker.client.admin.reports import (
    Checkup,
    Conversation,
    ConversationPage,
    DeadLetterPage,
    FleetStatus,
    LogPage,
    Report,
    Sighting,
)
from turnfleet_broker.client.admin.selection import Selection
from turnfleet_broker.client.admin.store import Store, check_limit, is_errand
from turnfleet_broker.client.admin.tailing import Tail
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.cursor import Cursor
from turnfleet_broker.client.turn import cancel
from turnfleet_broker.errors import NotFound
from turnfleet_broker.records import decode_entries

ALL = Selection()
CANCELLED = "an operator cancelled the turn"


class Admin:
    """Sees and changes the conversations of every tenant, unless a selection names one.

    A bulk call changes each conversation in one step, but not all at once; one that was cut short can be run again.
    With `dry_run` it only reports. No call but `import_` creates the namespace.
    """

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    async def status(self) -> FleetStatus:
        return await status.status(await self._store())

    async def checkup(self) -> Checkup:
        """What can be found out about Redis and the fleet. A fault of theirs is reported, not raised."""
        return await checkup.checkup(self._connections)

    async def conversations(
        self, selection: Selection = ALL, *, after: str | None = None, limit: int = 100
    ) -> ConversationPage:
        """A page, newest first. Whatever happens between pages, none comes twice, and none that stays is missed."""
        check_limit(limit)
        place = None if after is None else Place.parse(after)
        return await finding.page(await self._store(), selection, place, limit)

    async def conversation(self, conversation: str, *, tenant: str) -> Conversation:
        key = keys.conversation_key(tenant, conversation)
        for row in await finding.describe(await self._store(), [key]):
            return row.summary()
        raise NotFound(f"there is no conversation {conversation!r}")

    async def log(self, conversation: str, *, tenant: str, subagent: str = "", after: str | None = None) -> LogPage:
        """A page of the stored records, oldest first: the conversation's own, or those of the sub-agent at a path."""
        key, start = keys.conversation_key(tenant, conversation), checked.cursor(after).tail
        if subagent:
            key = f"{key}/{checked.remark(subagent)}"
        if is_errand(key):
            raise NotFound(f"there is no sub-agent {subagent!r}")
        store = await self._store()
        flat, more = await store.log_page(key, start)
        entries = decode_entries(flat)
        if more:
            return LogPage(entries, str(Cursor.after(entries[-1].id)), [])
        children = map(bytes.decode, await store.on(key, "subagents"))
        return LogPage(entries, None, sorted(each.partition("/")[2] for each in children if not is_errand(each)))

    async def tail(self, selection: Selection = ALL) -> AsyncGenerator[Sighting]:
        """Events from now on, in order within each conversation. It never ends."""
        async with aclosing(Tail(self._connections, await self._store(), selection).sightings()) as sightings:
            async for sighting in sightings:
                yield sighting

    async def pause(self, selection: Selection, *, dry_run: bool = False, as_tenant: bool = False) -> Report:
        """Start no further step or write. A tenant, an agent or labels make a rule, which holds new ones too."""
        return await pausing.pause(await self._store_to_change(selection), selection, dry_run, as_tenant)

    async def resume(self, selection: Selection, *, dry_run: bool = False, as_tenant: bool = False) -> Report:
        """With `as_tenant`, it lifts only what was paused with it: the tenant's own pauses, not the operator's."""
        return await pausing.resume(await self._store_to_change(selection), selection, dry_run, as_tenant)

    async def cancel(self, selection: Selection, reason: str = CANCELLED, *, dry_run: bool = False) -> Report:
        """Stop the running turns, and withdraw the queued ones."""
        reason, store = checked.remark(reason).strip() or CANCELLED, await self._store_to_change(selection)

        async def stop(row: Row) -> bool:
            try:
                return await cancel(self._connections, row.key, "", reason) > 0
            except NotFound:
                return False

        return await change_each(store, selection, dry_run, lambda row: row.unfinished, stop)

    async def retry(self, selection: Selection, *, dry_run: bool = False) -> Report:
        """Give each whose last turn failed a new one, which goes on from where that stopped."""
        store = await self._store_to_change(selection)
        return await change_each(
            store, selection, dry_run, lambda row: row.state == "failed", lambda row: retrying.retry(store, row), 32
        )

    async def delete(self, selection: Selection, *, dry_run: bool = False) -> Report:
        """Erase the conversations with all that is theirs, and the dead letters that the selection fits."""
        store = await self._store_to_change(selection)

        def is_meant(row: Row) -> bool:
            """A reason alone does not condemn one that has gone on since."""
            return not (selection.reason and row.unfinished and not selection.state)

        async def erase(row: Row) -> bool:
            return bool(await store.on(row.key, "delete", row.created, durable=True))

        letters = await dead.erase(store, selection, dry_run)
        report = await change_each(store, selection, dry_run, is_meant, erase)
        if letters:
            report.notes.append(f"This also erases {letters} of the dead letters.")
        return report

    async def dead_letters(
        self, selection: Selection = ALL, *, after: str | None = None, limit: int = 100
    ) -> DeadLetterPage:
        """A page, newest first. A selection's `reason` is looked for in the letter's own."""
        check_limit(limit)
        place = None if after is None else dead.parse_id(after)
        return await dead.page(await self._store(), selection, place, limit)

    async def retry_dead(
        self, selection: Selection = ALL, *, ids: Sequence[str] | None = None, dry_run: bool = False
    ) -> Report:
        """Put letters back where they came from. With `ids`, only those, and each must be in the selection."""
        store = await (self._store_to_change(selection) if ids is None else self._store())
        return await dead.retry(store, selection, ids, dry_run)

    async def export(self, selection: Selection = ALL, *, with_context: bool = False) -> AsyncGenerator[bytes]:
        """JSON Lines, a conversation each. With context, which may hold secrets, an import loses nothing."""
        async with aclosing(exporting.export(await self._store(), selection, with_context)) as lines:
            async for line in lines:
                yield line

    async def import_(self, source: Source, *, tenant: str | None = None, dry_run: bool = False) -> Report:
        """Store an export, given as chunks of bytes. A conversation that exists is skipped.

        A faulty line, or one of another tenant than `tenant`, raises `InvalidRequest`; those before it stay.
        """
        return await importing.import_lines(self._connections, source, tenant, dry_run)

    async def _store(self) -> Store:
        return await Store.of(self._connections)

    async def _store_to_change(self, selection: Selection) -> Store:
        selection.check_deliberate()
        return await self._store()
