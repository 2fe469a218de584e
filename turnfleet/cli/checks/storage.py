"""Whether Redis will keep what it is given."""

from collections.abc import Iterator

from msgspec.structs import replace

from turnfleet.cli.checks.finding import Finding
from turnfleet.cli.figures import size
from turnfleet_broker.client.admin import Checkup, Server

_REFUSED_ABOVE = 0.8
"""The share of `maxmemory` above which `send` is refused."""
_TIGHT_ABOVE = 0.6


def check_redis(checkup: Checkup) -> Iterator[Finding]:
    if not checkup.servers:
        advice = "Start Redis or `turnfleet dev`, or correct TURNFLEET_REDIS_URL and its login."
        yield Finding("redis", "failure", checkup.problem, advice)
    for server in checkup.servers:
        for check in _version, _persistence, _eviction, _memory:
            finding = check(server)
            yield replace(finding, found=f"{server.address}: {finding.found}") if checkup.cluster else finding


def _version(server: Server) -> Finding:
    if server.version is None:
        return _untold("version", "its version", "that it is 7.0 or later")
    if int(server.version.partition(".")[0]) < 7:
        return Finding("version", "failure", f"Redis {server.version} is too old", "Upgrade to 7.0 or later.")
    return Finding("version", "ok", f"Redis {server.version}")


def _persistence(server: Server) -> Finding:
    if server.append_only is None:
        return _untold("persistence", "whether it has an append-only file", "`appendonly yes` and `appendfsync always`")
    if not server.append_only:
        advice = "Run `CONFIG SET appendonly yes`, and put that and `appendfsync always` in its configuration."
        return Finding("persistence", "failure", "there is no append-only file: a restart loses conversations", advice)
    if server.last_write_ok is False:
        advice = "Free space on its disk, and read its log."
        return Finding("persistence", "failure", "the last write to the append-only file failed", advice)
    if server.append_fsync is None:
        return _untold("persistence", "its appendfsync (CONFIG GET is not allowed)", "that it is `always`")
    found = f"append-only file, appendfsync {server.append_fsync}"
    if server.append_fsync == "always" or (server.append_fsync == "everysec" and server.replicas):
        return Finding("persistence", "ok", found)
    advice = "Set `appendfsync always`, or `everysec` with replicas."
    return Finding("persistence", "warning", f"{found}: if the machine fails, accepted turns may be lost", advice)


def _eviction(server: Server) -> Finding:
    if server.eviction_policy is None:
        return _untold("eviction", "its maxmemory-policy", "that it is `noeviction`")
    if server.eviction_policy != "noeviction":
        found = f"maxmemory-policy {server.eviction_policy} would delete conversations"
        return Finding("eviction", "failure", found, "Set `maxmemory-policy noeviction`, on the replicas too.")
    return Finding("eviction", "ok", "maxmemory-policy noeviction")


def _memory(server: Server) -> Finding:
    used, most = server.used_memory, server.max_memory
    if used is None or most is None:
        return _untold("memory", "how much memory it uses", "that it is well below 80% of `maxmemory`")
    if not most:
        advice = "Set `maxmemory` below the machine's memory, so that new turns are refused before Redis is killed."
        return Finding("memory", "warning", f"{size(used)} in use, and no limit", advice)
    found = f"{size(used)} of {size(most)} in use ({used / most:.0%})"
    advice = "Raise `maxmemory`, delete old conversations, or send them with a retention."
    if used > _REFUSED_ABOVE * most:
        return Finding("memory", "failure", f"{found}, so new turns are refused", advice)
    if used > _TIGHT_ABOVE * most:
        return Finding("memory", "warning", f"{found}; at {_REFUSED_ABOVE:.0%} new turns are refused", advice)
    return Finding("memory", "ok", found)


def _untold(check: str, what: str, wanted: str) -> Finding:
    return Finding(check, "warning", f"Redis does not tell {what}", f"Check in its configuration: {wanted}.")
