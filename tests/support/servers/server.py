"""One server process, which a test may kill, pause and start again."""

import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.servers.programs import require
from turnfleet_broker.embedded import LOOPBACK, ended_with_us


def wait_for(fact, what, timeout=30):
    """Poll `fact` until it gives something true, and return that. An error from Redis counts as "not yet"."""
    deadline = time.monotonic() + timeout
    error = None
    while time.monotonic() < deadline:
        try:
            if found := fact():
                return found
        except redis.RedisError as latest:
            error = latest
        time.sleep(0.01)
    raise TimeoutError(f"waited {timeout} s for {what}") from error


class Resource:
    """A context manager that undoes all that `_open` put on `_cleanup`, also if `_open` fails halfway."""

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self._open()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()


class Server(Resource):
    """A server in a new subfolder of `folder`.

    `flags` go on its command line. `config` starts off its configuration file, which the server may rewrite.
    If `durable`, every write that it acknowledged outlives `kill`.
    """

    def __init__(self, folder, *flags, program="redis-server", durable=False, config=""):
        self._program = require(program)
        self._flags = [*map(str, flags), "--bind", LOOPBACK]
        self._config = 'save ""\n' + ("appendonly yes\nappendfsync always\n" if durable else "") + config
        self._process = None
        self._paused = False
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="server-", dir=folder)).resolve()

    def __repr__(self):
        return f"<{type(self).__name__} on port {self.port}>"

    @property
    def address(self):
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self):
        return f"redis://{self.address}"

    @property
    def pid(self):
        return self._process.pid

    @property
    def dead(self):
        return self._process is None or self._process.poll() is not None

    @property
    def running(self):
        return not (self.dead or self._paused)

    def start(self):
        """Start again after `kill`, on the same port and files, and wait until the data is loaded."""
        assert self.dead, f"{self} has not ended"
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, self.folder / "server.conf", *self._flags, *self._port_flags()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
            )
        self._watcher.close()
        self._watcher.enter_context(ended_with_us(self.pid, "KILL"))
        wait_for(self._answers, f"{self} to answer")

    def kill(self):
        self._watcher.close()
        if not self.dead:
            self._process.kill()
            self._process.wait()
        self._paused = False
        self.client.connection_pool.disconnect()

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)
        self._paused = True

    def resume(self):
        self._process.send_signal(signal.SIGCONT)
        self._paused = False

    def follows(self, primary):
        """Whether it is a replica of `primary`, with its link up and its own files in order."""
        info = self.client.info()
        linked = (info.get("master_port"), info.get("master_link_status")) == (primary.port, "up")
        return linked and not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

    def _open(self):
        self.port = self._reserve_port()
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=10, retry=Retry(NoBackoff(), 0))
        (self.folder / "server.conf").write_text(self._config)
        self._watcher = ExitStack()
        self._cleanup.callback(self.kill)
        self.start()

    def _port_flags(self):
        return ["--port", str(self.port)]

    def _reserve_port(self):
        """A port that the kernel gives to nobody else, even while the server is down."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # only Linux lets the server bind beside a socket that does not listen
            holder.close()
        return port

    def _answers(self):
        if self.dead:
            raise RuntimeError(f"{self} exited:\n{(self.folder / 'server.log').read_text()[-2000:]}")
        with suppress(redis.AuthenticationError):  # a refusal is an answer too
            self.client.ping()
        return True


class ValkeyServer(Server):
    def __init__(self, folder, *flags, **options):
        super().__init__(folder, *flags, program="valkey-server", **options)


class TlsServer(Server):
    """Speaks only TLS, with a certificate from a throwaway authority that its URL names."""

    @property
    def url(self):
        return f"rediss://{self.address}?ssl_ca_certs={quote(str(self.folder / 'ca.pem'))}"

    def certify_as(self, name):
        """Show new connections a certificate for another host."""
        self._authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(self.folder / f"{name}.pem")
        self.client.config_set("tls-cert-file", f"{name}.pem", "tls-key-file", f"{name}.pem")

    def _open(self):
        import trustme  # slow to import, and few tests need it

        self._authority = trustme.CA()
        self._authority.cert_pem.write_to_path(self.folder / "ca.pem")
        self._authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self._config += "\ntls-cert-file server.pem\ntls-key-file server.pem\ntls-auth-clients no\n"
        super()._open()

    def _port_flags(self):
        return ["--port", "0", "--tls-port", str(self.port)]


def acl_url(server, rules):
    """Add a user with `rules`, such as "~app:* &app:* +@all -@dangerous", and return a URL that logs in as it."""
    user, password = f"user-{secrets.token_hex(4)}", secrets.token_hex(8)
    server.client.execute_command("ACL", "SETUSER", user, "on", f">{password}", *rules.split())
    server.client.config_rewrite()  # so that the user outlives a restart
    return server.url.replace("://", f"://{user}:{password}@", 1)
