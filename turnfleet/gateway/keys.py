"""API keys, as `TURNFLEET_API_KEYS` lists them: `key=tenant,key=tenant:approve+admin`."""

import hashlib
import logging
import re
from urllib.parse import unquote

from msgspec import Struct

from turnfleet_broker.client.client import Client
from turnfleet_broker.errors import ConfigError, InvalidRequest

log = logging.getLogger("turnfleet")

SCOPES = ("approve", "admin", "fleet")
"""What a key must be given. Every key may send and read."""

_SHORT = 16


class Grant(Struct, frozen=True):
    """What a key allows."""

    client: Client
    """Acts for the key's tenant."""
    scopes: frozenset[str]
    digest: bytes = b""


class Keys:
    """Holds only digests. Looking one up takes a time that tells nothing of how near a guess was."""

    def __init__(self, listed: str, client: Client) -> None:
        self._by_digest: dict[bytes, Grant] = {}
        for number, entry in enumerate(listed.split(",") if listed else [], 1):
            try:
                self._add(entry.strip(), client)
            except (ConfigError, InvalidRequest) as error:
                raise ConfigError(f"entry {number} of TURNFLEET_API_KEYS: {error}") from None
        self.keyless = None if self._by_digest else Grant(client, frozenset(SCOPES))
        """What everybody may do if there are no keys."""
        self.grants = [self.keyless] if self.keyless else list(self._by_digest.values())

    def find(self, key: bytes) -> Grant | None:
        return self._by_digest.get(_digest(key))

    def _add(self, entry: str, client: Client) -> None:
        """No message quotes the entry: any part of a malformed one may be the key."""
        key, _, rights = entry.rpartition("=")  # a key in base64 may end in '='
        tenant, colon, listed = rights.partition(":")
        scopes = frozenset(listed.split("+") if colon else [])
        if not re.fullmatch("[!-~]+", key) or not tenant or tenant != tenant.strip():
            raise ConfigError("write it as KEY=TENANT, with a key of ASCII letters, digits and punctuation")
        if not scopes.issubset(SCOPES):
            raise ConfigError(f"after ':' come scopes, joined by '+': {', '.join(SCOPES)}. In a tenant, write %3A")
        if (digest := _digest(key.encode())) in self._by_digest:
            raise ConfigError("an earlier entry has the same key")
        if len(key) < _SHORT:
            log.warning("an API key is short enough to be guessed", extra={"entry": len(self._by_digest) + 1})
        self._by_digest[digest] = Grant(client.for_tenant(unquote(tenant)), scopes, digest)


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()
