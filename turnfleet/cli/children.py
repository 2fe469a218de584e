"""Commands that `dev` and `demo` run as processes of their own."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from turnfleet.cli.options import variable
from turnfleet_broker.embedded import LOOPBACK, ended_with_us

_STOP_SECONDS = 10
"""Beyond the drain time."""


@contextmanager
def child(*arguments: str, env: Mapping[str, str], drain_seconds: float) -> Iterator[subprocess.Popen[bytes]]:
    """Run `turnfleet ARGUMENTS`. It is drained when the block ends, and told to stop if this process is killed."""
    # -P: a file in the current folder must not shadow what turnfleet imports. A session: Ctrl-C is ours to handle.
    command = [sys.executable, "-P", "-m", "turnfleet", *arguments]
    with subprocess.Popen(command, env=env, start_new_session=True) as process, ended_with_us(process.pid, "TERM"):
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(drain_seconds + _STOP_SECONDS)
            except subprocess.TimeoutExpired:
                pass
            finally:
                process.kill()  # also on a second Ctrl-C


def as_variables(**options: object) -> dict[str, str]:
    """How a child is given its options: `ps` would show flags, and so the password."""
    return {variable(name): str(value) for name, value in options.items() if value is not None}


def without_proxy_for_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """A proxy could not reach the scripted model."""
    exceptions = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), LOOPBACK]))
    return {**env, "no_proxy": exceptions, "NO_PROXY": exceptions}


def treat_termination_as_ctrl_c() -> None:
    """So that there is one way out, which cleans up."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
