import contextlib
import os
import signal
import subprocess
import sys
from subprocess import PIPE, STDOUT

import pytest

from tests.support.processes import ROOT
from tests.support.servers import TlsServer, wait_for
from tests.sync.conftest import fleet_in_a_thread


@contextlib.contextmanager
def program(name, settings, url=None):
    """It must print "ok" and no warning, and exit with 0."""
    env = os.environ | {"TURNFLEET_REDIS_URL": url or settings.redis_url, "TURNFLEET_NAMESPACE": settings.namespace}
    command = [sys.executable, "-m", "tests.sync.processes", name]
    with subprocess.Popen(command, env=env, cwd=ROOT, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as process:
        try:
            yield process
            assert (process.communicate(timeout=60)[0], process.returncode) == ("ok\n", 0)
        finally:
            process.kill()


def test_a_forked_child_leaves_the_parents_connections_alone(tmp_path):
    """With TLS, a child that so much as closed them would end them for the parent."""
    with (
        TlsServer(tmp_path) as server,
        fleet_in_a_thread(server.url) as settings,
        program("fork_with_open_connections", settings),
    ):
        pass


@pytest.mark.parametrize(
    "name",
    [
        "fork_while_threads_are_in_calls",
        "fork_while_another_thread_connects",
        "import_nothing_in_the_background",
        "exit_without_closing",
    ],
)
def test_a_process_can(name, settings):
    with program(name, settings, settings.redis_url.replace("127.0.0.1", "localhost")):
        pass


def test_ctrl_c_ends_a_wait_and_frees_its_reader(settings, real_redis):
    def reading():
        return real_redis.client.pubsub_channels("*watch:default:interrupted")

    with program("go_on_after_ctrl_c", settings) as process:
        for _ in range(2):
            wait_for(reading, "it to wait")
            process.send_signal(signal.SIGINT)
            wait_for(lambda: not reading(), "the reader to be freed")
            print(file=process.stdin, flush=True)
