"""Ways to take a safeguard out. A run with one of them must fail, or the checks prove nothing."""

import hashlib
import re

from turnfleet_broker.connection.scripts import Scripts

KINDS = ("fence", "wait")

TOKEN_CHECK = re.compile(rb"\bc\.token ~= (ARGV\[\d+\]|token\b)")


def settings(kind):
    """WAIT is sent only in a namespace that asks for replicas. Left alone, this one would find its replica."""
    return {"min_replicas": 0} if kind == "wait" else {}


def remove_fence():
    """From now on, this process's scripts take any coordinator's token for the right one."""
    assert TOKEN_CHECK.search(Scripts(sharded=False, db=0)["commit"].source), "the fence has moved"
    load = Scripts.__missing__

    def load_without_fence(scripts, name):
        script = load(scripts, name)
        source = TOKEN_CHECK.sub(b"false", script.source)
        scripts[name] = script._replace(source=source, sha=hashlib.sha1(source).hexdigest().encode())
        return scripts[name]

    Scripts.__missing__ = load_without_fence
