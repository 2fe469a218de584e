"""Thinking signatures, which bind a block to its model and to everything before it.

A signature is four digests, so checking one needs no memory of having issued it:

- `model`: another model cannot read the block, and drops it;
- `prefix`: the tools, the system prompt and all earlier content apart from thinking;
- `previous`: the seal of the thinking block before it. The oldest or newest blocks may be left out, but a gap shows;
- `seal`: the other three and the text.
"""

import base64
import hashlib
from typing import NamedTuple

from .errors import Rejected
from .prompt import THINKING_TYPES, Block, Prompt
from .wire import Json

_DIGEST_SIZE = 12
_NO_PREVIOUS = bytes(_DIGEST_SIZE)


class _Signature(NamedTuple):
    model: bytes
    prefix: bytes
    previous: bytes
    seal: bytes


class Binding:
    """Reads a prompt, checking its thinking; then signs the thinking of the reply that follows it."""

    def __init__(self, model: str, prompt: Prompt, *, drop_mismatched: bool) -> None:
        self.dropped: dict[str, str] = {}
        """The blocks that the model will not see: the reason for each, by path."""
        self._model = _digest(model.encode())
        self._prompt = prompt
        self._hash = hashlib.sha256()
        self._unhashed: list[bytes] = []  # Most conversations have no thinking, and never need the hash.
        self._previous = _NO_PREVIOUS
        for block in prompt.blocks:
            if block.type == "thinking":
                self._check(block, drop_mismatched)
            elif block.type != "redacted_thinking":
                self._unhashed.append(block.canonical)

    def sign(self, preceding: list[Json], text: str) -> str:
        """Sign a thinking block that comes after the reply's `preceding` blocks."""
        prefix, previous = self._hashed().copy(), self._previous
        for data in preceding:
            kind = data.get("type")
            if kind == "thinking" and (signature := _parse(data.get("signature", ""))):
                previous = signature.seal
            # Blank text may not be sent back, so nothing can depend on it.
            if kind not in THINKING_TYPES and (kind != "text" or data["text"].strip()):
                prefix.update(self._prompt.read(data, "assistant").canonical)
        bound_to = self._model + prefix.digest()[:_DIGEST_SIZE] + previous
        return base64.b64encode(bound_to + _seal(bound_to, text)).decode()

    def _check(self, block: Block, drop_mismatched: bool) -> None:
        signature = _parse(block.data["signature"])
        if signature is None:
            raise Rejected(_invalid(block))
        if signature.seal != _seal(b"".join(signature[:3]), block.data["thinking"]):
            raise Rejected(_modified(block) if self._in_latest_reply(block) else _invalid(block))

        if signature.model != self._model:
            self.dropped[block.path] = "model_binding_mismatch"
        elif self._fits_here(signature):
            self._previous = signature.seal
        elif drop_mismatched:
            self.dropped[block.path] = "prefix_binding_mismatch"
        else:
            raise Rejected(
                f"{_invalid(block)}. The block is bound to a different conversation. Remove the block, or set "
                '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
            )

    def _fits_here(self, signature: _Signature) -> bool:
        without_gap = self._previous in (_NO_PREVIOUS, signature.previous)
        return without_gap and self._hashed().digest().startswith(signature.prefix)

    def _hashed(self) -> "hashlib._Hash":
        for canonical in self._unhashed:
            self._hash.update(canonical)
        self._unhashed.clear()
        return self._hash

    def _in_latest_reply(self, block: Block) -> bool:
        return block.message == max(other.message for other in self._prompt.messages if other.role == "assistant")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_SIZE]


def _seal(bound_to: bytes, text: str) -> bytes:
    return _digest(bound_to + text.encode(errors="surrogatepass"))


def _parse(signature: str) -> _Signature | None:
    try:
        raw = base64.b64decode(signature, validate=True)
    except ValueError:
        return None
    if len(raw) != 4 * _DIGEST_SIZE:
        return None
    return _Signature._make(raw[start : start + _DIGEST_SIZE] for start in range(0, len(raw), _DIGEST_SIZE))


def _invalid(block: Block) -> str:
    return f"{block.path}: Invalid `signature` in `thinking` block"


def _modified(block: Block) -> str:
    return (
        f"{block.path}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. "
        "These blocks must remain as they were in the original response."
    )
