"""Commands as they go over the wire."""

import asyncio
from typing import Any, NamedTuple, Self

from hiredis import pack_command

Argument = str | bytes | float
Waiters = asyncio.Future[Any] | list[asyncio.Future[Any]]
"""Who gets a command's reply; or, for joined calls, who gets each item of it."""

_MAX_JOINED = 64


def pack(*words: Argument) -> bytes:
    command: bytes = pack_command(words)  # type: ignore[arg-type]
    return command


class Joinable(NamedTuple):
    """A call of a script that uses `joined.lua`."""

    opening: tuple[Argument, ...]
    """The command, up to the call's own arguments."""
    words: int
    packed: bytes

    @classmethod
    def of(cls, opening: tuple[Argument, ...], arguments: tuple[Argument, ...]) -> Self:
        return cls(opening, len(arguments) + 1, _without_length(pack(len(arguments), *arguments)))


Command = bytes | Joinable


def size_of(command: Command) -> int:
    return len(command if isinstance(command, bytes) else command.packed)


def join(calls: list[tuple[Command, asyncio.Future[Any]]]) -> tuple[list[bytes], list[Waiters]]:
    """Joinable calls of the same script become one command, in the place of the first."""
    commands: list[bytes | list[Joinable]] = []
    waiters: list[Waiters] = []
    groups: dict[tuple[Argument, ...], tuple[list[Joinable], list[asyncio.Future[Any]]]] = {}
    for command, future in calls:
        if isinstance(command, bytes):
            commands.append(command)
            waiters.append(future)
        elif (group := groups.get(command.opening)) and len(group[0]) < _MAX_JOINED:
            group[0].append(command)
            group[1].append(future)
        else:
            group = groups[command.opening] = [command], [future]
            commands.append(group[0])
            waiters.append(group[1])
    return [each if isinstance(each, bytes) else _joined(each) for each in commands], waiters


def _joined(calls: list[Joinable]) -> bytes:
    opening = calls[0].opening
    length = b"*%d\r\n" % (len(opening) + sum([call.words for call in calls]))
    return b"".join([length, _without_length(pack(*opening)), *[call.packed for call in calls]])


def _without_length(command: bytes) -> bytes:
    return command.partition(b"\n")[2]
