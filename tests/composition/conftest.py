import pytest

from tests.support.fleet import Workbench
from tests.support.watched import fleet  # noqa: F401
from turnfleet_worker.coordinator import Coordinator


@pytest.fixture
def bench():
    return Workbench()


@pytest.fixture
def unreadable(monkeypatch):
    """Has the first sub-agent at a depth ended unread, like one that kills whoever loads it."""
    work = Coordinator.work

    def unreadable(depth):
        async def give_up_once(coordinator, claim):
            if claim.key.count("/") == depth:
                claim.deaths = 100
                monkeypatch.setattr(Coordinator, "work", work)
            await work(coordinator, claim)

        monkeypatch.setattr(Coordinator, "work", give_up_once)

    return unreadable


@pytest.fixture
def write(tmp_path):
    """Write a file below `tmp_path`, byte for byte."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write
