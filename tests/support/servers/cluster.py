"""A Redis Cluster, tuned to fail over in about two seconds. Redis itself holds a new one back for two more."""

from functools import partial
from itertools import combinations

from tests.support.servers.server import LOOPBACK, Resource, Server, wait_for

SLOTS = 16384

NODE = """
cluster-enabled yes
cluster-node-timeout 1000
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
repl-diskless-sync no
repl-ping-replica-period 1
"""


class Node(Server):
    def cluster(self, *words):
        return self.client.execute_command("CLUSTER", *words)

    @property
    def id(self):
        return self.cluster("MYID")

    def layout(self):
        """Who serves what, as this node sees it: sorted (first slot, last slot, port of the primary)."""
        return sorted((first, last, primary[1]) for first, last, primary, *_ in self.cluster("SLOTS"))

    def roles(self):
        """The flags of each node that it knows, by port."""
        rows = (line.split() for line in self.cluster("NODES").decode().splitlines())
        return {int(row[1].split("@")[0].rpartition(":")[2]): set(row[2].split(",")) - {"myself"} for row in rows}

    def _open(self):
        self.bus_port = self._reserve_port()
        super()._open()

    def _port_flags(self):
        return [*super()._port_flags(), "--cluster-port", str(self.bus_port)]


class Cluster(Resource):
    """`shards` primaries with `replicas` replicas each. `nodes` are `Server`s, and `flags` go to each."""

    def __init__(self, folder, shards=3, replicas=0, *, flags=(), program="redis-server", durable=True):
        self._shards, self._replicas = shards, replicas
        self.nodes = [
            Node(folder, *flags, program=program, durable=durable, config=NODE) for _ in range(shards * (1 + replicas))
        ]

    @property
    def url(self):
        return self.nodes[0].url

    @property
    def seeds_url(self):
        return f"redis://{','.join(node.address for node in self.nodes[: self._shards])}"

    def primaries(self):
        """The nodes that serve slots, in the slots' order. Until a failover, one may be dead."""
        return list(dict.fromkeys(self._node(port) for _, _, port in self._running()[0].layout()))

    def replicas(self):
        """The other nodes, running or not."""
        primaries = self.primaries()
        return [node for node in self.nodes if node not in primaries]

    def slot(self, key):
        return self._running()[0].cluster("KEYSLOT", key)

    def owner(self, slot):
        return next(self._node(port) for first, last, port in self._running()[0].layout() if first <= slot <= last)

    def wait_until_healthy(self):
        """Wait until running primaries serve every slot and feed the other running nodes, and all agree on it."""
        wait_for(self._healthy, "the cluster to be healthy")

    def move_slot(self, slot, target):
        """Move a slot and its keys to the primary `target`, as resharding does: clients meet ASK, then MOVED."""
        source = self.owner(slot)
        if source is target:
            return
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.cluster("GETKEYSINSLOT", slot, 100):
            source.client.migrate(LOOPBACK, target.port, keys, 0, timeout=10_000)
        for node in (target, source):
            node.cluster("SETSLOT", slot, "NODE", target.id)
        self.wait_until_healthy()

    def _open(self):
        for epoch, node in enumerate(self.nodes, 1):
            self._cleanup.enter_context(node)
            node.cluster("SET-CONFIG-EPOCH", epoch)  # spares them settling ties
        primaries, replicas = self.nodes[: self._shards], self.nodes[self._shards :]
        for n, node in enumerate(primaries):
            node.cluster("ADDSLOTSRANGE", n * SLOTS // self._shards, (n + 1) * SLOTS // self._shards - 1)
        for node, other in combinations(self.nodes, 2):  # quicker than leaving it to gossip
            node.cluster("MEET", LOOPBACK, other.port, other.bus_port)
        for replica, primary in zip(replicas, primaries * self._replicas, strict=True):
            wait_for(partial(replica.cluster, "REPLICATE", primary.id), f"{replica} to meet {primary}")
        self.wait_until_healthy()

    def _node(self, port):
        return next(node for node in self.nodes if node.port == port)

    def _running(self):
        return [node for node in self.nodes if node.running]

    def _healthy(self):
        running, primaries = self._running(), self.primaries()
        layout = running[0].layout()
        roles = {node.port: {"master" if node in primaries else "slave"} for node in running}
        return all(primary.running for primary in primaries) and all(
            b"cluster_state:ok" in node.cluster("INFO")
            and node.layout() == layout
            and node.roles().items() >= roles.items()
            and (node in primaries or any(map(node.follows, primaries)))
            for node in running
        )
