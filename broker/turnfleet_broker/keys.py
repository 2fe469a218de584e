"""How namespaces, partitions and conversations are named in Redis. Part of the stored format.

Python names only prefixes and streams; the keys under a prefix are listed in `lua/shared/base.lua`.
"""

import itertools
import re
import zlib
from functools import cache
from urllib.parse import quote, unquote

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from turnfleet_broker.errors import InvalidRequest

MAX_ID_BYTES = 256
NAME = r"[A-Za-z0-9_.-]{1,64}"
"""What namespaces, agents and labels may be called."""

DELEGATE = "delegate"
"""The tool that starts a sub-agent."""

TURNS = "turns"
BACKGROUND_TURNS = "turns:background"


def calls_stream(pool: str) -> str:
    return f"calls:{pool}"


def suspects_stream(stream: str) -> str:
    return f"{stream}:suspect"


def is_name(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(NAME, value))


def checked_id(value: object, what: str) -> bytes:
    if not isinstance(value, str) or not value:
        raise InvalidRequest(f"{what} must be non-empty text, not {value!r:.60}")
    try:
        encoded = value.encode()
    except UnicodeEncodeError:
        raise InvalidRequest(f"{what} holds a lone surrogate") from None
    if len(encoded) > MAX_ID_BYTES:
        raise InvalidRequest(f"{what} has {len(encoded)} bytes; the limit is {MAX_ID_BYTES}")
    return encoded


def conversation_key(tenant: str, conversation: str) -> str:
    """Percent-encoded, so that no id can pose as a separator, a hash tag or another tenant."""
    return f"{quote(checked_id(tenant, 'a tenant'), '')}:{quote(checked_id(conversation, 'a conversation id'), '')}"


def label_term(name: str, value: str) -> str:
    """How the indexes name a label."""
    if not is_name(name):
        raise InvalidRequest(f"a label's name must be 1 to 64 letters, digits, '_', '.' or '-', not {name!r:.80}")
    return f"label:{name}={quote(checked_id(value, f'the label {name}'), '')}"


def split_key(key: str) -> tuple[str, str]:
    """For a sub-agent's conversation, whose key is `<parent's>/<call>`, its root's."""
    tenant, _, conversation = key.partition("/")[0].partition(":")
    return unquote(tenant), unquote(conversation)


def resolve(key: str, name: str) -> tuple[str, str]:
    """The conversation that a call's or a request's id belongs to, and its own name there.

    A sub-agent's is named by the calls that lead to it.
    """
    checked_id(name, "a call id")
    path, _, own = name.rpartition("/")
    return f"{key}/{path}" if path else key, own


def partition_of(key: str, partitions: int) -> int:
    return zlib.crc32(key.partition("/")[0].encode()) % partitions


def intake_key(namespace: str) -> str:
    """The one key of ours without a hash tag, since people type it."""
    return f"{namespace}:intake"


def shared_prefix(namespace: str) -> str:
    return f"{namespace}:{{shared}}:"


@cache
def partition_prefix(namespace: str, index: int, partitions: int) -> str:
    """Each partition's tag lies in its own equal share of the slots, so shards get equally many partitions."""
    tags = (str(number) for number in itertools.count())
    tag = next(tag for tag in tags if key_slot(tag.encode()) * partitions // REDIS_CLUSTER_HASH_SLOTS == index)
    return f"{namespace}:{{{tag}}}:"
