"""The client."""

import base64
import copy
import re
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Raw

from turnfleet_broker import keys, tracing
from turnfleet_broker.attachments import Attachment
from turnfleet_broker.client import approvals, checked
from turnfleet_broker.client.approvals import Approval
from turnfleet_broker.client.connections import Connections
from turnfleet_broker.client.errands import run_errand
from turnfleet_broker.client.fork import fork
from turnfleet_broker.client.history import MAX_PAGE_MESSAGES, Page, PageBuilder
from turnfleet_broker.client.importing import history_records
from turnfleet_broker.client.responding import respond
from turnfleet_broker.client.sending import check_allowed, enqueue
from turnfleet_broker.client.turn import CANCELLED, Turn, cancel
from turnfleet_broker.content import MAX_INPUT_BYTES, encode_input
from turnfleet_broker.errors import InvalidRequest, NotFound
from turnfleet_broker.events import Event
from turnfleet_broker.records import START, HandedBack, HandedOver, Mode, ModelSet, TurnStarted, decode_entries, encode
from turnfleet_broker.settings import Settings

if TYPE_CHECKING:
    from turnfleet_broker.client.admin import Admin

Priority = Literal["interactive", "background"]
WhenBusy = Literal["queue", "steer", "interrupt", "reject"]

_COMMAND = re.compile(rb'"text":"/')


class Client:
    """Sends turns and follows them, for one tenant. Any number of tasks of one event loop may share it.

    The URL and any other `Settings` default to the `TURNFLEET_` variables. While Redis is away, a call keeps
    trying for `timeout` seconds and then raises `Unavailable`; readers wait for as long as it takes.
    """

    _enqueue: Callable[..., Awaitable[Turn]] = staticmethod(enqueue)

    def __init__(
        self, url: str | None = None, *, tenant: str = "default", timeout: float = 30, **settings: Any
    ) -> None:
        keys.checked_id(tenant, "a tenant")
        self.tenant = tenant
        self._connections = Connections(Settings.load(redis_url=url, **settings), timeout)

    async def __aenter__(self) -> Self:
        await self._connections.namespace()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connections.close()

    @property
    def admin(self) -> "Admin":
        """The operator's calls. They span all tenants."""
        from turnfleet_broker.client.admin import Admin  # most callers never need it

        return Admin(self._connections)

    def for_tenant(self, tenant: str) -> Self:
        """A view for another tenant. It shares this client's connections, so closing either closes both."""
        keys.checked_id(tenant, "a tenant")
        view = copy.copy(self)
        view.tenant = tenant
        return view

    async def send(
        self,
        agent: str,
        input: str | Sequence[Mapping[str, Any]],
        *,
        conversation: str | None = None,
        idempotency_key: str | None = None,
        context: Mapping[str, Any] | None = None,
        priority: Priority = "interactive",
        retention: float | None = None,
        model: str | None = None,
        effort: str | None = None,
        tools: Sequence[str] | None = None,
        mode: Mode = "default",
        when_busy: WhenBusy = "queue",
        attachments: Sequence[Attachment] = (),
        hidden: Sequence[str] = (),
        history: Sequence[Mapping[str, Any]] = (),
        labels: Mapping[str, str] | None = None,
    ) -> Turn:
        """Store a turn. Once this returns, the turn gets exactly one result.

        Args:
            input: Text, or content blocks of the Messages API.
            conversation: By default a new one; with an idempotency key, the same new one each time.
            idempotency_key: The same key in the same conversation gives the same turn.
            context: For tools, never for the model. It holds from this turn until another is sent.
            priority: A background turn uses only the capacity that interactive ones leave.
            retention: Delete the conversation once it has been idle for this many seconds.
            model: For this turn only: one of those that the agent allows. Likewise `effort`.
            tools: For this turn only: the names of some of the agent's tools.
            mode: For this turn only: `"ask"` or `"read_only"`, if that is stricter than the agent's own.
            when_busy: If a turn is under way: wait for it, join it at its next step, cancel it, or raise `Conflict`.
            attachments: Images, PDFs and pasted text, which go before the input.
            hidden: Messages that only the model sees, after the input.
            history: Messages that a new conversation starts with, as the Messages API has them.
            labels: To list, export or erase by, such as `{"customer": "u9"}`. The conversation keeps each for good.
        """
        if not keys.is_name(agent):
            raise InvalidRequest(f"{agent!r:.80} cannot be the name of an agent")
        checked.choice("priority", priority, Priority)
        checked.choice("mode", mode, Mode)
        checked.choice("when_busy", when_busy, WhenBusy)
        turn = checked.turn_id(idempotency_key)
        key = self._key(turn if conversation is None else conversation)
        content = Raw(checked.content(input, attachments))
        wishes, names = checked.wishes(model, effort, tools), None if tools is None else tuple(tools)
        # Joined, it would run on the other turn's terms; and a command is a turn of its own.
        if when_busy == "steer" and (wishes or names is not None or mode != "default" or _COMMAND.search(content)):
            when_busy = "queue"
        record = TurnStarted(
            turn,
            agent,
            content,
            priority,
            model or "",
            effort or "",
            names,
            mode=mode,
            hidden=checked.hidden(hidden),
            trace=tracing.current(),
        )
        extras = checked.retention_ms(retention), checked.context(context), history_records(history) if history else ()
        terms = checked.labels(labels)
        await self._connections.check_agent(agent)
        if wishes:
            await check_allowed(self._connections, agent, wishes)
        return await self._enqueue(self._connections, key, record, when_busy, *extras, terms)

    async def compact(self, conversation: str, *, instructions: str = "") -> Turn:
        """Have the history replaced by a summary. This is a turn: it waits for those before it, and has a result."""
        key = self._key(conversation)
        record = TurnStarted(checked.turn_id(None), "", Raw(b"[]"), compact=checked.remark(instructions))
        if not await self._connections.run("locate", key, ""):
            raise NotFound(f"there is no conversation {conversation!r}")
        return await enqueue(self._connections, key, record)

    def turn(self, conversation: str, turn_id: str) -> Turn:
        return Turn(self._connections, self._key(conversation), turn_id)

    async def cancel(self, conversation: str, reason: str = CANCELLED) -> int:
        """Stop the running turn and withdraw the queued ones. Returns how many turns that was."""
        return await cancel(self._connections, self._key(conversation), "", reason)

    async def approve(self, conversation: str, call_id: str, *, by: str = "") -> None:
        """Let a call run with exactly the input that was shown. The same answer again is harmless."""
        await approvals.answer(self._connections, self._key(conversation), call_id, True, checked.remark(by), "")

    async def deny(self, conversation: str, call_id: str, reason: str = "", *, by: str = "") -> None:
        """The model is told the reason, and the turn goes on."""
        await approvals.answer(
            self._connections, self._key(conversation), call_id, False, checked.remark(by), checked.remark(reason)
        )

    async def approvals(self, *, after: str = "", limit: int = 1000) -> list[Approval]:
        """A page of the tenant's waiting approvals, oldest first. An empty one is the last."""
        if not 1 <= limit <= 1000:
            raise InvalidRequest(f"limit must be between 1 and 1000, not {limit}")
        return await approvals.waiting(
            self._connections, self._key("_").partition(":")[0], checked.remark(after), limit
        )

    async def respond(self, conversation: str, request_id: str, value: object, *, is_error: bool = False) -> None:
        """Answer a `tool_requested` by its `call_id`, with text or JSON data; or an `input_requested` by its
        `request_id`, with a mapping, or None to decline. The same answer again is harmless.
        """
        await respond(self._connections, self._key(conversation), request_id, value, is_error)

    async def put_file(
        self,
        conversation: str,
        path: str,
        data: bytes | str,
        *,
        context: Mapping[str, Any] | None = None,
        timeout: float = 120,
    ) -> None:
        """Write a file in the conversation's workspace, also before its first turn. `context` is for the set-up."""
        data = data.encode(errors="backslashreplace") if isinstance(data, str) else data
        if not isinstance(data, bytes) or len(data) > MAX_INPUT_BYTES:
            raise InvalidRequest(f"a file must be bytes or text of at most {MAX_INPUT_BYTES >> 20} MB")
        arguments = {"path": checked.remark(path), "data": data}
        await run_errand(
            self._connections,
            self._key(conversation),
            "put_file",
            arguments,
            checked.context(context),
            timeout,
            create=True,
        )

    async def get_file(self, conversation: str, path: str, *, timeout: float = 120) -> bytes:
        key, arguments = self._key(conversation), {"path": checked.remark(path)}
        return base64.b64decode(
            await run_errand(self._connections, key, "get_file", arguments, b"", timeout, create=False)
        )

    async def handover(self, conversation: str, reason: str = "a person has taken over", *, by: str = "") -> None:
        """Stop the running turn, and keep the agent silent until `handback`. What is sent meanwhile is recorded."""
        await self._hand(
            conversation, "1", HandedOver(checked.remark(reason), checked.remark(by)), checked.remark(reason)
        )

    async def say(self, conversation: str, text: str, *, by: str, idempotency_key: str | None = None) -> Turn:
        """Record what a person tells the customer after a handover. Listeners get it as a turn's input."""
        keys.checked_id(by, "by")
        if not isinstance(text, str):
            raise InvalidRequest("a person's message must be text")
        record = TurnStarted(checked.turn_id(idempotency_key), "", Raw(encode_input(text)), kind="person", author=by)
        return await enqueue(self._connections, self._key(conversation), record, "person")

    async def handback(self, conversation: str, note: str = "", *, by: str = "") -> None:
        """The agent answers the next message, with all that was said in view. The note is for it alone."""
        await self._hand(conversation, "", HandedBack(checked.remark(note), checked.remark(by)), "")

    async def fork(
        self,
        conversation: str,
        turn_id: str | None = None,
        *,
        into: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> str:
        """Copy the conversation as it was after that turn, or after the last that has ended. Returns the new id."""
        into = secrets.token_hex(12) if into is None else into
        if turn_id is not None:
            keys.checked_id(turn_id, "a turn id")
        await fork(self._connections, self._key(conversation), self._key(into), turn_id, checked.context(context))
        return into

    async def set_model(self, conversation: str, model: str | None) -> None:
        """The model of the conversation's later turns: one that their agent allows, or None for the agent's own."""
        if model is not None:
            await check_allowed(self._connections, None, checked.wishes(model, None, None))
        if not await self._connections.run("append", self._key(conversation), encode(ModelSet(model or ""))):
            raise NotFound(f"there is no conversation {conversation!r}")

    async def exists(self, conversation: str) -> bool:
        return bool(await self._connections.run("locate", self._key(conversation), ""))

    async def delete(self, conversation: str) -> bool:
        """Erase the conversation, also in the middle of a turn. False if there was none."""
        key = self._key(conversation)
        found = await self._connections.run("locate", key, "")
        await self._connections.run("delete", key, found[0] if found else "")
        return bool(found)

    async def messages(self, conversation: str, *, after: str | None = None, limit: int = MAX_PAGE_MESSAGES) -> Page:
        """A page of the transcript, oldest first. A conversation that does not exist has an empty one."""
        if not 2 <= limit <= MAX_PAGE_MESSAGES:
            raise InvalidRequest(f"limit must be between 2 and {MAX_PAGE_MESSAGES}, not {limit}")
        key, builder = self._key(conversation), PageBuilder(checked.cursor(after), limit)
        while True:
            verdict, *page = await self._connections.run("read", key, "", builder.tail, "")
            if not page and builder.tail != START:
                raise NotFound(f"conversation {conversation!r} no longer holds the place to go on from")
            if not page or not all(map(builder.take, decode_entries(page[1]))) or verdict == b"all":
                return builder.page()

    def follow(self, conversation: str, *, after: str | None = None) -> AsyncGenerator[Event]:
        """The events of all turns, from the start, from an event's id or from a page's cursor. It never ends."""
        return self._connections.follow(self._key(conversation), "", checked.cursor(after))

    async def _hand(self, conversation: str, to_person: str, record: HandedOver | HandedBack, reason: str) -> None:
        key, request = self._key(conversation), secrets.token_hex(8)
        if not await self._connections.run("hand_over", key, to_person, encode(record), reason, request):
            raise NotFound(f"there is no conversation {conversation!r}")

    def _key(self, conversation: str) -> str:
        return keys.conversation_key(self.tenant, conversation)
