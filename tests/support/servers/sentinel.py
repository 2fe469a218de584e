"""A primary, its replicas and three sentinels, tuned to fail over in a second or two.

Replicas and sentinels log in to the data nodes as users of their own. Taking a user's rights away cuts
that party off and leaves the clients alone, which makes network partitions without a firewall.
"""

from contextlib import AbstractContextManager

from tests.support.servers.server import LOOPBACK, Resource, Server, wait_for

NAME = "turnfleet"

NODE = """
user replica on >replica +@all
user sentinel on >sentinel ~* &* +@all
masteruser replica
masterauth replica
repl-diskless-sync no
"""

SENTINEL = """
sentinel monitor {name} {host} {port} 2
sentinel auth-user {name} sentinel
sentinel auth-pass {name} sentinel
sentinel down-after-milliseconds {name} 700
sentinel failover-timeout {name} 2000
"""

# In milliseconds. To be promoted, a replica must have reported within five ping periods, and during a
# failover it is asked only once a second, so the ping period cannot be much shorter.
PERIODS = {"info-period": 200, "publish-period": 200, "ask-period": 100, "ping-period": 400, "tilt-period": 1000}


class Fault(AbstractContextManager):
    """Lasts until `heal()`, or to the end of a `with` block. `server` is the primary that it struck."""

    def __init__(self, server):
        self.server = server

    def heal(self):
        if not self.server.dead:  # a killed one gets its users back from its configuration file
            _set_user(self.server, "replica", "on")
            _set_user(self.server, "sentinel", "+@all")

    def __exit__(self, *_):
        self.heal()


class Sentinel(Server):
    def start(self):
        super().start()
        self.client.execute_command("SENTINEL", "DEBUG", *(word for pair in PERIODS.items() for word in pair))

    def primary_port(self):
        return self.client.sentinel_master(NAME)["port"]

    def could_fail_over(self, primary, replicas):
        """Whether it sees the set as it is, and knows its peers."""
        seen = self.client.sentinel_master(NAME)
        linked = {
            replica["port"]
            for replica in self.client.sentinel_slaves(NAME)
            if (replica["flags"], replica["master-link-status"]) == ("slave", "ok")
        }
        agrees = (seen["port"], seen["flags"], seen["num-other-sentinels"]) == (primary.port, "master", 2)
        return agrees and linked >= {replica.port for replica in replicas}


class SentinelSet(Resource):
    """`nodes` and `sentinels` are `Server`s. `flags` go to each node."""

    def __init__(self, folder, replicas=1, *, flags=(), program="redis-server", durable=True):
        self._folder, self._replicas, self._program = folder, replicas, program
        self._flags, self._durable = flags, durable

    @property
    def url(self):
        return f"redis+sentinel://{','.join(sentinel.address for sentinel in self.sentinels)}/{NAME}"

    def primary(self):
        """The node that most sentinels name. Until they have failed over, it may be a dead one."""
        return wait_for(self._elected, "the sentinels to agree on a primary")

    def replicas(self):
        """The other nodes, running or not."""
        primary = self.primary()
        return [node for node in self.nodes if node is not primary]

    def wait_for_failover(self, old):
        """Wait until a node other than `old` is the primary, and return it."""
        return wait_for(lambda: (new := self._elected()) is not old and new, f"a failover from {old}")

    def wait_until_healthy(self):
        """Wait until a running primary feeds every other running node, and the sentinels know it."""
        wait_for(self._healthy, "the sentinel set to be healthy")

    def lag_replica(self):
        """Stall all replication. If the primary is killed meanwhile, what it accepted since is lost."""
        primary = self.primary()
        _set_user(primary, "replica", "off")
        primary.client.client_kill_filter(user="replica")
        for replica in self.nodes:
            if replica is not primary and replica.running:
                # Sentinels do not promote a replica whose link has been down for long. This stops that clock.
                replica.client.pipeline().replicaof("NO", "ONE").replicaof(LOOPBACK, primary.port).execute()
        return Fault(primary)

    def isolate_primary(self):
        """Cut the primary off from all but its clients. It goes on accepting writes, which are lost on healing."""
        fault = self.lag_replica()
        # Not `off`: a sentinel whose login fails carries on as the default user.
        _set_user(fault.server, "sentinel", "-@all")
        return fault

    def _open(self):
        first = self._start_node(NODE)
        follow = f"replicaof {LOOPBACK} {first.port}"
        self.nodes = [first, *(self._start_node(NODE + follow) for _ in range(self._replicas))]
        config = SENTINEL.format(name=NAME, host=LOOPBACK, port=first.port)
        self.sentinels = [
            self._cleanup.enter_context(Sentinel(self._folder, "--sentinel", program=self._program, config=config))
            for _ in range(3)
        ]
        self.wait_until_healthy()

    def _start_node(self, config):
        node = Server(self._folder, *self._flags, program=self._program, durable=self._durable, config=config)
        return self._cleanup.enter_context(node)

    def _elected(self):
        votes = [sentinel.primary_port() for sentinel in self.sentinels if sentinel.running]
        return next((node for node in self.nodes if votes.count(node.port) > len(votes) / 2), None)

    def _healthy(self):
        primary = self._elected()
        if not (primary and primary.running and primary.client.info("replication")["role"] == "master"):
            return False
        replicas = [node for node in self.nodes if node is not primary and node.running]
        return all(replica.follows(primary) for replica in replicas) and all(
            sentinel.could_fail_over(primary, replicas) for sentinel in self.sentinels if sentinel.running
        )


def _set_user(server, user, rule):
    server.client.execute_command("ACL", "SETUSER", user, rule)
