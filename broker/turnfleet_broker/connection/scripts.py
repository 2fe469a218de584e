"""Loads the Lua scripts. A file's first line may name the files of `lua/shared` that it uses."""

import hashlib
import json
from importlib.resources import files
from typing import NamedTuple

from turnfleet_broker.results import ENDINGS, SIBLING_FAILED, SIBLING_UNKNOWN

_FOLDER = files("turnfleet_broker") / "lua"
_USES = "-- uses:"


class Script(NamedTuple):
    source: bytes
    sha: bytes
    joinable: bool


class Scripts(dict[str, Script]):
    """By name, each put together when it is first asked for."""

    def __init__(self, *, sharded: bool, db: int) -> None:
        endings = ", ".join(f"{outcome} = {json.dumps(text)}" for outcome, text in ENDINGS.items())
        self._constants = (
            f"local PUBLISH, DB = '{'SPUBLISH' if sharded else 'PUBLISH'}', '{db}'\n"
            f"local ENDINGS = {{{endings}}}\n"
            f"local SIBLING_FAILED, SIBLING_UNKNOWN = {json.dumps(SIBLING_FAILED)}, {json.dumps(SIBLING_UNKNOWN)}\n"
        )

    def __missing__(self, name: str) -> Script:
        parts = {"constants": self._constants}
        _gather("shared/base", parts)
        _gather(name, parts)
        if joinable := "shared/joined" in parts:
            parts[name] = f"return run_joined(function(ARGV)\n{parts[name]}end)\n"
        source = "".join(parts.values()).encode()
        script = self[name] = Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode(), joinable)
        return script


def _gather(name: str, parts: dict[str, str]) -> None:
    if name not in parts:
        text = (_FOLDER / f"{name}.lua").read_text(encoding="utf-8")
        if text.startswith(_USES):
            for used in text.partition("\n")[0].removeprefix(_USES).split():
                _gather(f"shared/{used}", parts)
        parts[name] = text
