"""Programs for test_processes.py: `python -m tests.sync.processes NAME`. Each prints "ok", and nothing else."""

import asyncio
import atexit
import gc
import os
import signal
import socket
import sys
import threading

import psutil

from turnfleet import SyncClient, TurnfleetError
from turnfleet_broker.namespace import Namespace

client = SyncClient()


def talk(text):
    turn = client.send("support", text)
    assert turn.result(timeout=30).text == f"You said: {text}"
    return turn


def in_child(work):
    """The child leaves as a gunicorn worker does: through the interpreter's whole shutdown."""
    if not (pid := os.fork()):
        signal.alarm(30)
        work()
        gc.collect()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0


def connections():
    return {(each.laddr, each.status) for each in psutil.Process().net_connections()}


def fork_with_open_connections():
    def use():
        assert client.turn(done.conversation, done.id).result() == done.result()
        assert hanging.status() == "started"
        talk("child")
        try:
            next(events)
        except TurnfleetError as error:
            assert "before a fork" in str(error)
        else:
            raise AssertionError("the child read the parent's iterator")

    def drop():
        nonlocal done, hanging, events
        globals()["client"] = done = hanging = events = None

    done, hanging = talk("before"), client.send("support", "hang")
    events = hanging.events()
    next(events)
    before = connections()
    for work in use, drop, client.close, lambda: None:
        in_child(work)
    talk("after")
    assert connections() == before
    hanging.cancel()
    assert list(events)[-1].result.status == "cancelled"
    print("ok")


def fork_while_threads_are_in_calls():
    def keep_talking():
        while not stop.is_set():
            talk("thread")

    def use():
        talk("child")
        os._exit(0)

    stop = threading.Event()
    threads = [threading.Thread(target=keep_talking, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(15):
        in_child(use)
    stop.set()
    print("ok")


def fork_while_another_thread_connects():
    """The other thread is held in a name lookup, which the fork must wait for, and then in asking for the agents."""

    def slow_lookup(*arguments):
        looking.set()
        forking.wait()
        found = lookup(*arguments)
        looking.clear()
        return found

    async def never_answer(*_):
        asking.set()
        await asyncio.Future()

    def use():
        assert not looking.is_set()
        socket.getaddrinfo, Namespace.agents = lookup, agents
        talk("child")
        os._exit(0)

    looking, forking, asking = threading.Event(), threading.Event(), threading.Event()
    lookup, agents = socket.getaddrinfo, Namespace.agents
    socket.getaddrinfo, Namespace.agents = slow_lookup, never_answer
    os.register_at_fork(before=forking.set)  # the last to be registered runs first
    threading.Thread(target=talk, args=["thread"], daemon=True).start()
    for stage in looking, asking:
        stage.wait()
        in_child(use)
    print("ok")


def import_nothing_in_the_background():
    def note(event, arguments):
        if event == "import" and threading.current_thread() is not threading.main_thread():
            print("imported", arguments[0])

    sys.addaudithook(note)
    talk("hi")
    print("ok")


def go_on_after_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    turn = client.send("support", "hang", conversation="interrupted")
    for wait in turn.result, lambda: list(turn.events()):
        try:
            wait()
        except KeyboardInterrupt:
            input()
    turn.cancel()
    talk("hi")
    print("ok")


def exit_without_closing():
    def outlive_the_main_thread():
        threading.main_thread().join()
        SyncClient().messages("c")

    atexit.register(print, "ok")
    atexit.register(talk, "at exit")
    turn = client.send("support", "hang")
    globals()["events"] = events = turn.events()
    next(events)
    threading.Thread(target=turn.result, daemon=True).start()
    threading.Thread(target=outlive_the_main_thread).start()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
