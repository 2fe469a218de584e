"""Running coroutines for threads that block: one event loop for each process, on a thread of its own."""

import asyncio
import concurrent.futures
import contextlib
import importlib
import math
import os
import queue
import selectors
import sys
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterable
from typing import Any, Generic, Self, TypeVar

from turnfleet_broker.errors import TurnfleetError

T = TypeVar("T")
R = TypeVar("R")

_END: Any = object()
_SIGNAL_SECONDS = 0.25
"""A signal that comes just before a wait, or goes to another thread, is noticed only when the wait ends."""
_LOOKUP_SECONDS = 30
# Connecting would load these in the background, and a fork in mid-import leaves the child a lock that nobody frees.
_LOADED_LATE = ("email.parser", "encodings.idna")


def run(work: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
    with _Job(lambda _: work()) as job:
        job.question(timeout)
        return job.result()


def iterate(
    items: AsyncGenerator[T],
    timeout: float | None = None,
    guard: Callable[[Awaitable[None]], Awaitable[None]] = lambda work: work,
) -> Generator[T, None, None]:
    """An item is made only when it is asked for. Closing or dropping the generator stops the work."""

    async def offer_each(job: _Job[None]) -> None:
        async with contextlib.aclosing(items):
            async for item in items:
                await job.ask(item)

    with _Job[None](lambda job: guard(offer_each(job))) as job:
        while (item := job.question(timeout)) is not _END:
            yield item
            job.answer(None)
        job.result()


def feed(work: Callable[[AsyncIterator[T]], Awaitable[R]], source: Iterable[T]) -> R:
    """The source is read on the caller's thread: it may block, or be an `iterate` itself."""

    async def ask_for_each(job: _Job[R]) -> AsyncIterator[T]:
        while (item := await job.ask(None)) is not _END:
            yield item

    items = iter(source)
    with _Job(lambda job: work(ask_for_each(job))) as job:
        while job.question() is not _END:
            job.answer(next(items, _END))
        return job.result()


class Loop(asyncio.SelectorEventLoop):
    """It never stops. In a forked child its thread is gone, but that thread's frame is never freed, and keeps the
    loop and all that is in `kept` from being finalised, which would say goodbye on the parent's connections.
    """

    def __init__(self) -> None:
        # Unlike epoll, poll keeps nothing in the kernel that a child would share.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        self.kept: set[object] = set()
        self.thread = threading.Thread(target=self.run_forever, name="turnfleet", daemon=True)
        self.thread.start()

    @property
    def alive(self) -> bool:
        return self is _loop and not sys.is_finalizing()

    def start(self, work: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        self.kept.add(task := asyncio.ensure_future(work(), loop=self))
        task.add_done_callback(self.kept.discard)
        return task

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> "asyncio.Future[T]":  # type: ignore[override]
        """For name lookups. The usual pool refuses work once the main thread has ended, and holds up the exit."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def call() -> None:
            if outcome.set_running_or_notify_cancel():
                with _no_fork:
                    _lookups.add(outcome)
                try:
                    outcome.set_result(func(*args))
                except Exception as error:
                    outcome.set_exception(error)
                _lookups.discard(outcome)

        threading.Thread(target=call, name="turnfleet-lookup", daemon=True).start()
        return asyncio.wrap_future(outcome, loop=self)


class _Job(Generic[T]):
    """A task and the thread that waits for it. They share no lock that Ctrl-C or a fork could leave held."""

    def __init__(self, work: Callable[["_Job[T]"], Awaitable[T]]) -> None:
        self._work, self._loop = work, _this_process_loop()
        self._task: asyncio.Future[T] | None = None
        self._questions: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        self._check_can_wait()
        try:
            self._loop.call_soon_threadsafe(self._start)
        except BaseException:  # Ctrl-C, while the wake-up had handed the interpreter to the loop
            self._abandon()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self._abandon()

    async def ask(self, question: object) -> Any:
        self._answer = self._loop.create_future()
        self._questions.put(question)
        return await self._answer

    def question(self, timeout: float | None = None) -> Any:
        """What the task asks next, or `_END` once it has its result."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            try:
                return self._questions.get(timeout=max(0, min(deadline - time.monotonic(), _SIGNAL_SECONDS)))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"nothing came within {timeout:g} s") from None

    def answer(self, answer: object) -> None:
        self._check_can_wait()
        self._loop.call_soon_threadsafe(self._resume, answer)

    def result(self) -> T:
        assert self._task
        return self._task.result()

    def _start(self) -> None:
        self._task = self._loop.start(self._perform)
        self._task.add_done_callback(self._end)

    def _resume(self, answer: object) -> None:
        if not self._answer.done():  # else the task has failed meanwhile
            self._answer.set_result(answer)

    def _abandon(self) -> None:
        if self._loop.alive:
            self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    async def _perform(self) -> T:
        return await self._work(self)

    def _end(self, task: "asyncio.Future[T]") -> None:
        if not task.cancelled():
            task.exception()  # or asyncio would log it, if the caller has left
        self._questions.put(_END)

    def _check_can_wait(self) -> None:
        if self._loop is not _loop:
            raise TurnfleetError("this iterator was begun before a fork; ask for a new one, with after=")
        if sys.is_finalizing():
            raise TurnfleetError("the interpreter is shutting down")
        if threading.get_ident() == self._loop.thread.ident:
            raise TurnfleetError("a SyncClient cannot be called from its own thread, as by a log handler")


_loop: Loop | None = None
_starting = threading.Lock()
_no_fork = threading.RLock()
_lookups: set[concurrent.futures.Future[Any]] = set()


def _this_process_loop() -> Loop:
    global _loop
    if not _loop:
        with _starting:
            _loop = _loop or Loop()
    return _loop


def _finish_lookups() -> None:
    """A fork in the middle of one can leave the child a lock of the C library's, and its own lookups then hang."""
    _no_fork.acquire()
    concurrent.futures.wait(_lookups.copy(), _LOOKUP_SECONDS)


def _forget_parent() -> None:
    global _loop, _starting, _no_fork, _lookups
    _loop, _starting, _no_fork, _lookups = None, threading.Lock(), threading.RLock(), set()


for _name in _LOADED_LATE:
    importlib.import_module(_name)
if sys.platform != "win32":
    os.register_at_fork(
        before=_finish_lookups, after_in_parent=lambda: _no_fork.release(), after_in_child=_forget_parent
    )
