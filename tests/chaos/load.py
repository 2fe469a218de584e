"""The callers: they send, listen, answer, steer, cancel and delete as planned, through the public client alone."""

import asyncio
import itertools
import time
from contextlib import aclosing, contextmanager, suppress

from tests.chaos.evidence import Answer, SeenConversation, SeenTurn
from turnfleet import NotFound

AUDITS_AT_ONCE = 32
PONDERING = 3  # a person takes this many times as long as the call, so some answers come out of order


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

    async def approvals(self):
        return await self._clients[0].approvals()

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
                    listening = [tasks.create_task(self._listen(seen, turn))]
                    if planned.cancel_after is not None:
                        tasks.create_task(self._cancel(seen, turn, planned.cancel_after))
                    if planned.steer:
                        await asyncio.sleep(planned.steer_after)
                        steer = await self._send(seen, planned.steer, steers=turn.id)
                        listening.append(tasks.create_task(self._listen(seen, steer)))
                    if not (conversation.eager or planned is conversation.turns[-1]):
                        await asyncio.wait(listening)
                if conversation.delete_after is not None:
                    await asyncio.sleep(conversation.delete_after)
                    await self._delete(seen)

    async def _send(self, seen, planned, steers=""):
        turn = self._evidence.turns[planned.id] = SeenTurn(planned, steers=steers)
        self._evidence.turns |= {child.id: SeenTurn(child) for child in planned.children}
        seen.turns.append(turn)
        for repeat in range(1 + planned.sent_twice):
            sent = await self._clients[seen.plan.zone - repeat].send(
                planned.agent,
                planned.id,
                conversation=seen.plan.id,
                idempotency_key=planned.id,
                priority=planned.priority,
                when_busy="steer" if steers else "queue",
            )
            assert turn.id in ("", sent.id), "the same key gave another turn"
            turn.id = sent.id
        return turn

    async def _listen(self, seen, turn):
        """Each reconnection goes through the other zone, as it might behind a load balancer."""
        with self._noting_errors(seen):
            async with asyncio.TaskGroup() as answering:
                for zone in itertools.count(seen.plan.zone):
                    await self._listen_once(self._clients[zone % 2], seen, turn, answering)
                    if turn.heard[-1].type == "result":
                        turn.result, turn.ended_at = turn.heard[-1].result, time.time()
                        return

    async def _listen_once(self, client, seen, turn, answering):
        handle, before = client.turn(seen.plan.id, turn.id), len(turn.heard)
        async with aclosing(handle.events(after=turn.heard[-1].id if before else None)) as events:
            async for event in events:
                turn.heard.append(event)
                if event.type == "tool_result":
                    turn.heard_at.setdefault(event.call_id, time.time())
                elif event.type == "approval_requested":
                    answering.create_task(self._answer(client, seen, turn, event))
                if len(turn.heard) - before == turn.plan.hang_up_every:
                    break
        assert len(turn.heard) > before, "the events ended without a result"

    async def _answer(self, client, seen, turn, event):
        planned = turn.plan.find(event.input["op"])
        await asyncio.sleep(PONDERING * planned.seconds)
        turn.answers.append(answer := Answer(event.call_id, event.input, planned.verdict, time.time()))
        # The call may have ended meanwhile. If it still waits, the checks will miss its turn's result.
        with self._noting_errors(seen), suppress(NotFound):
            if answer.verdict == "cancel":
                await self._cancel(seen, turn)
            elif answer.verdict == "delete":
                await self._delete(seen)
            else:
                await (client.approve if answer.verdict == "approve" else client.deny)(seen.plan.id, event.call_id)
            answer.taken = True

    async def _delete(self, seen):
        seen.deleted = True
        await self._clients[seen.plan.zone].delete(seen.plan.id)

    async def _cancel(self, seen, turn, after=0):
        await asyncio.sleep(after)
        if turn.cancel_sent:
            return
        turn.cancel_sent = True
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
