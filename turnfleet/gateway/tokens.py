"""Read tokens: `<issuer>.<expiry in ms>.<signature>`.

They are stored nowhere. Any gateway of the namespace can check one, for as long as it has the key that asked for it.
"""

import hmac
import re
import time

from litestar.exceptions import NotAuthorizedException

from turnfleet.gateway.keys import Grant, Keys
from turnfleet_broker.runtime.secret import SharedSecret

_TOKEN = re.compile(r"([0-9a-f]{16})\.([0-9]{1,15})\.([0-9a-f]{64})")


class ReadTokens:
    def __init__(self, keys: Keys, secret: SharedSecret) -> None:
        self._keys, self._secret = keys, secret
        self._issuers: dict[str, Grant] = {}
        self._issuers_secret = b""

    def issue(self, grant: Grant, conversation: str, expires_at: float) -> str:
        expiry = str(int(expires_at * 1000))
        return f"{self._issuer(grant)}.{expiry}.{self._sign(grant, expiry, conversation)}"

    def check(self, token: str, conversation: str) -> tuple[Grant, float]:
        """Who issued it, and when it expires."""
        parts = _TOKEN.fullmatch(token)
        grant = parts and self._find(parts[1])
        if not (parts and grant and hmac.compare_digest(parts[3], self._sign(grant, parts[2], conversation))):
            raise NotAuthorizedException("this needs a read token for this conversation")
        if (expires_at := int(parts[2]) / 1000) <= time.time():
            raise NotAuthorizedException("the read token has expired")
        return grant, expires_at

    def _find(self, issuer: str) -> Grant | None:
        if self._issuers_secret != self._secret.value:
            self._issuers = {self._issuer(grant): grant for grant in self._keys.grants}
            self._issuers_secret = self._secret.value
        return self._issuers.get(issuer)

    def _issuer(self, grant: Grant) -> str:
        return self._sign(grant, "issuer", "")[:16]

    def _sign(self, grant: Grant, expiry: str, conversation: str) -> str:
        """Under the namespace's secret, so that a token is of no use in guessing the key."""
        signed = repr((grant.digest.hex(), grant.client.tenant.encode(), expiry, conversation.encode()))
        return hmac.digest(self._secret.value, signed.encode(), "sha256").hex()
