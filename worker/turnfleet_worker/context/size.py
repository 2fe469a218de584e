"""How many tokens encoded content will be. Too high is safer than too low, and the API's own count corrects it."""

import re

from turnfleet_broker.records import encode

MEDIA_TOKENS = 1600
_BASE64_DATA = re.compile(rb'"data":"[A-Za-z0-9+/=]{200,}"')
_ASCII = bytes(range(128))
_DOCUMENT_BYTES_PER_TOKEN = 40


def has_media(encoded: bytes) -> bool:
    """Inside a string the quotes would be escaped, so only a real block matches."""
    return b'"type":"image"' in encoded or b'"type":"document"' in encoded


def estimate(encoded: bytes) -> int:
    """Prose takes about 4 bytes a token, code 3, base64 under 2, and Chinese about a token a character."""
    tokens = 0
    if b'"source":' in encoded and has_media(encoded):
        size, pdfs = len(encoded), encoded.count(b'"application/pdf"')
        encoded = _BASE64_DATA.sub(b"", encoded) if b'"base64"' in encoded else encoded
        tokens = MEDIA_TOKENS * (pdfs + encoded.count(b'"type":"image"'))
        tokens += (size - len(encoded)) // _DOCUMENT_BYTES_PER_TOKEN if pdfs else 0
    wide = 0 if encoded.isascii() else len(encoded.translate(None, _ASCII))
    narrow = len(encoded) - wide
    in_words = min(narrow, 7 * encoded.count(b" "))
    return tokens + int(in_words / 3.8 + (narrow - in_words) / 2 + wide / 2.7) + 1


def head(text: str, tokens: int) -> str:
    """About that many tokens from the start. Cutting characters, not bytes, splits none."""
    piece = text[: 4 * tokens]
    return piece[: len(piece) * tokens // max(tokens, estimate(encode(piece)))]


def tail(text: str, tokens: int) -> str:
    return head(text[: -4 * tokens - 1 : -1], tokens)[::-1]
