from operator import itemgetter

import pytest

from turnfleet_broker.records import Traits
from turnfleet_tools.definition import tool

READ = Traits(read_only=True, concurrency_safe=True, idempotent=True)


def query(sql: str): ...


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, Traits()),
        ({"read_only": True}, READ),
        ({"read_only": True, "concurrency_safe": False}, Traits(read_only=True, idempotent=True)),
        ({"idempotent": True, "interruptible": False}, Traits(idempotent=True, interruptible=False)),
        ({"abort_siblings": itemgetter("sql")}, Traits(abort_siblings=True)),
    ],
)
def test_options_become_traits(options, expected):
    assert tool(query, **options).traits({"sql": "select"}) == expected


def test_followers_share_one_answer_of_the_read_only_predicate():
    asked = []

    def is_select(arguments):
        asked.append(arguments.pop("sql"))
        return asked[-1] == "select"

    defined = tool(query, read_only=is_select)
    arguments = {"sql": "select"}
    assert defined.traits(arguments) == READ
    assert defined.traits({"sql": "drop"}) == Traits()
    assert asked == ["select", "drop"]
    assert arguments == {"sql": "select"}


def test_a_failing_predicate_gives_the_cautious_answer_and_logs_no_input(caplog):
    options = ["read_only", "concurrency_safe", "idempotent", "approval", "abort_siblings"]
    defined = tool(query, **dict.fromkeys(options, lambda arguments: int(arguments["sql"])))
    assert defined.traits({"sql": "s3cret"}) == Traits(approval=True, abort_siblings=True)
    assert "ValueError" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_coroutine_is_not_taken_for_a_yes():
    async def is_select(arguments):
        return False

    assert tool(query, read_only=lambda arguments: is_select(arguments)).traits({"sql": "drop"}) == Traits()


def test_any_approval_but_false_may_be_needed():
    needs = [tool(query, approval=option).may_need_approval for option in (False, True, lambda arguments: False)]
    assert needs == [False, True, True]
