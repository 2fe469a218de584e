"""The callers: they send, listen, cancel and delete as planned, through the public client alone."""

import asyncio
import itertools
import time
from contextlib import aclosing, contextmanager

from tests.chaos.evidence import SeenConversation, SeenTurn
from turnfleet import NotFound

AUDITS_AT_ONCE = 32


class Load:
    def __init__(self, clients, evidence):
        self._clients, self._evidence = clients, evidence  # a client for each zone
        self._tasks = []

    def start(self, conversation):
        self._evidence.conversations.append(seen := SeenConversation(conversation))
        self._tasks.append(task := asyncio.create_task(self._converse(seen)))
        return task

    async def finish(self, seconds):
        """Give up on whatever has not ended by then. The checks will miss its result."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()

    async def audit(self, seconds):
        """Take leave of each conversation, read what it has stored, and delete it."""
        room = asyncio.Semaphore(AUDITS_AT_ONCE)
        kept = [seen for seen in self._evidence.conversations if not seen.deleted]
        self._tasks += (asyncio.create_task(self._audit(seen, room)) for seen in kept)
        await self.finish(seconds)

    async def _converse(self, seen):
        conversation = seen.plan
        await asyncio.sleep(conversation.starts_after)
        with self._noting_errors(seen):
            async with asyncio.TaskGroup() as tasks:
                for planned in conversation.turns:
                    turn = await self._send(seen, planned)
                    listening = tasks.create_task(self._listen(seen, turn))
                    if planned.cancel_after is not None:
                        tasks.create_task(self._cancel(seen, turn))
                    if not (conversation.eager or planned is conversation.turns[-1]):
                        await listening
                if conversation.delete_after is not None:
                    await asyncio.sleep(conversation.delete_after)
                    seen.deleted = True
                    await self._clients[conversation.zone].delete(conversation.id)

    async def _send(self, seen, planned):
        turn = self._evidence.turns[planned.id] = SeenTurn(planned)
        seen.turns.append(turn)
        for repeat in range(1 + planned.sent_twice):
            sent = await self._clients[seen.plan.zone - repeat].send(
                planned.agent,
                planned.id,
                conversation=seen.plan.id,
                idempotency_key=planned.id,
                priority=planned.priority,
            )
            assert turn.id in ("", sent.id), "the same key gave another turn"
            turn.id = sent.id
        return turn

    async def _listen(self, seen, turn):
        """Each reconnection goes through the other zone, as it might behind a load balancer."""
        with self._noting_errors(seen):
            for zone in itertools.count(seen.plan.zone):
                handle = self._clients[zone % 2].turn(seen.plan.id, turn.id)
                await self._listen_once(handle, turn)
                if turn.heard[-1].type == "result":
                    turn.result = turn.heard[-1].result
                    return

    async def _listen_once(self, handle, turn):
        before = len(turn.heard)
        async with aclosing(handle.events(after=turn.heard[-1].id if before else None)) as events:
            async for event in events:
                turn.heard.append(event)
                if event.type == "tool_result":
                    turn.heard_at.setdefault(event.call_id, time.time())
                if len(turn.heard) - before == turn.plan.hang_up_every:
                    break
        assert len(turn.heard) > before, "the events ended without a result"

    async def _cancel(self, seen, turn):
        await asyncio.sleep(turn.plan.cancel_after)
        with self._noting_errors(seen):
            turn.cancelled = await self._clients[seen.plan.zone].turn(seen.plan.id, turn.id).cancel()

    async def _audit(self, seen, room):
        client, name = self._clients[seen.plan.zone], seen.plan.id
        async with room:
            with self._noting_errors(seen):
                farewell = await self._send(seen, seen.plan.farewell)
                await self._listen(seen, farewell)
                page, replay = await client.messages(name), []
                assert not page.more
                async with aclosing(client.follow(name)) as events:
                    async for event in events:
                        replay.append(event)
                        if (event.type, event.turn) == ("result", farewell.id):
                            break
                seen.messages, seen.replay = page.messages, replay
                await client.delete(name)

    @contextmanager
    def _noting_errors(self, seen):
        try:
            yield
        except* Exception as group:
            for error in group.exceptions:
                if not (seen.deleted and isinstance(error, NotFound)):
                    self._evidence.mishaps.append(f"{seen.plan.id}: the client raised {error!r}")
