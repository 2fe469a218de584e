"""Real servers for the tests and the chaos run, on free loopback ports. Each is a context manager."""

from tests.support.servers.cluster import Cluster
from tests.support.servers.programs import find, require
from tests.support.servers.sentinel import Fault, SentinelSet
from tests.support.servers.server import Server, TlsServer, ValkeyServer, acl_url, wait_for

__all__ = [
    "Cluster",
    "Fault",
    "SentinelSet",
    "Server",
    "TlsServer",
    "ValkeyServer",
    "acl_url",
    "find",
    "require",
    "wait_for",
]
