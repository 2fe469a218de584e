import os

import pytest

from turnfleet.cli import discovery

ADDRESS = discovery.Address("redis://of-dev", "shop")


@pytest.fixture
def advertised(tmp_path):
    with discovery.advertise(discovery.prepare(tmp_path), ADDRESS):
        assert discovery.find(tmp_path) == ADDRESS
        yield tmp_path / ".turnfleet/dev.json"


def test_the_folder_ignores_itself_in_git(advertised):
    assert advertised.with_name(".gitignore").read_text() == "*\n"


def test_a_stale_file_does_not_hide_a_running_dev_above(tmp_path, advertised):
    (tmp_path / "below").mkdir()
    stale = discovery.prepare(tmp_path / "below") / "dev.json"
    stale.touch(mode=0o600)
    stale.write_text('{"redis_url": "redis://gone", "namespace": "old"}')
    assert discovery.find(tmp_path / "below") == ADDRESS


def test_another_users_file_is_not_trusted(tmp_path, advertised, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: advertised.stat().st_uid + 1)
    assert discovery.find(tmp_path) is None


def test_a_file_that_others_can_write_is_not_trusted(tmp_path, advertised):
    advertised.chmod(0o620)
    assert discovery.find(tmp_path) is None


def test_a_damaged_file_is_passed_over(tmp_path, advertised):
    advertised.write_text("{")
    assert discovery.find(tmp_path) is None
