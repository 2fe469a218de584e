"""The snippets of docs/client.md."""

import pytest

from tests.test_docs import run_snippets
from turnfleet import Client


@pytest.fixture
def guide(environment, monkeypatch):
    return run_snippets("docs/client.md", monkeypatch)


async def test_a_label_erases_one_customer(guide):
    async with Client(tenant="labelled") as client:
        for customer in "ann", "bob", "ann":
            assert await guide.ask(client, customer, "hi") == "You said: hi"
        assert [await guide.forget(client, customer) for customer in ("ann", "ann", "bob")] == [2, 0, 1]


def test_the_blocking_views_answer(guide):
    assert guide.answer("ann", "hi") == "You said: hi"
    assert "".join(guide.stream("ann", "again")) == "You said: again"
