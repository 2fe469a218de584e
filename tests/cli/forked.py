"""The command in a fork of a process that has done the imports, which are most of a short command's time."""

import multiprocessing
import os
import signal
import sys
from multiprocessing.reduction import DupFd
from unittest import mock

from turnfleet.cli import main

_HEAVY = ("stage", "changing", "batch.run", "checks.sandbox", "commands.send", "commands.show")
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [__name__, *(f"turnfleet.cli.{each}" for each in _HEAVY), "turnfleet_worker.coordinator"]
)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, cwd, env, stdio, patches):
        inherited = [_Inherited(fd) for fd in stdio]
        self._process = _context.Process(target=_run, args=(arguments, cwd, env, inherited, patches))
        self._process.start()
        self.pid, self.kill, self.wait = self._process.pid, self._process.kill, self._process.join

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)


class _Inherited:
    def __init__(self, fd):
        self._fd = fd

    def __reduce__(self):
        return _detach, (DupFd(self._fd),)


def _detach(duplicate):
    return duplicate.detach()


def _run(arguments, cwd, env, stdio, patches):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for standard, fd in enumerate(stdio):
        os.dup2(fd, standard)
    for fd in set(stdio):
        os.close(fd)
    sys.stdin, sys.stdout, sys.stderr = (open(fd, mode, 1, closefd=False) for fd, mode in enumerate("rww"))  # noqa: SIM115
    for name, value in patches.items():
        mock.patch(name, value).start()
    main(arguments, "turnfleet")
