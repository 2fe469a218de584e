"""The blocking classes offer all that the async ones do, to callers and to their tools."""

import inspect

import pytest

from turnfleet import Client, SyncClient, SyncTurn, Turn


def pairs():
    client, sync = Client(), SyncClient()
    return [(client, sync), (client.turn("c", "t"), sync.turn("c", "t")), (client.admin, sync.admin)]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize(("original", "blocking"), pairs(), ids=lambda each: type(each).__name__)
def test_nothing_is_missing_and_nothing_needs_await(original, blocking):
    assert public(blocking) == public(original)
    for name in filter(lambda name: callable(getattr(original, name)), public(original)):
        method = getattr(blocking, name)
        wanted, offered = (inspect.signature(each).parameters.values() for each in (getattr(original, name), method))
        assert not (inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method))
        assert [(each.name, each.kind, each.default) for each in wanted] == [
            (each.name, each.kind, each.default) for each in offered
        ][: len(wanted)], name


def test_the_constructors_agree():
    assert inspect.signature(SyncClient) == inspect.signature(Client)


def test_every_call_that_gives_a_turn_gives_a_blocking_one(client):
    client.send("support", "hi", conversation="c").result()
    client.handover("c")
    turns = {
        "send": client.send("support", "hi"),
        "say": client.say("c", "hi", by="ann"),
        "compact": client.compact("c"),
        "turn": client.turn("c", "t"),
    }
    methods = inspect.getmembers(Client, inspect.isfunction)
    assert {name for name, method in methods if method.__annotations__.get("return") is Turn} & public(client) == {
        *turns
    }
    assert {type(turn) for turn in turns.values()} == {SyncTurn}
