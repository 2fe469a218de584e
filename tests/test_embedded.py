import asyncio
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import redis
import redis.asyncio

from tests.support.servers import require, wait_for
from turnfleet_broker.embedded import embedded, in_memory, redis_server
from turnfleet_broker.errors import ConfigError


def connect(url):
    return redis.Redis.from_url(url, protocol=2)


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@pytest.fixture(params=["redis-server", "valkey-server"])
def program(request):
    return require(request.param)


def test_in_memory_serves_lua_to_another_process():
    write = "import redis, sys; redis.from_url(sys.argv[1]).eval(\"redis.call('SET', 'from', 'afar')\", 0)"
    with in_memory() as url, connect(url) as client:
        subprocess.run([sys.executable, "-c", write, url], check=True)
        assert client.get("from") == b"afar"


def test_in_memory_sends_a_reply_larger_than_the_socket_buffer():
    value = b"x" * (16 << 20)
    with in_memory() as url, connect(url) as client:
        client.rpush("large", value)
        assert client.lrange("large", 0, 0) == [value]


async def test_in_memory_takes_a_burst_of_connections():
    with in_memory() as url:
        async with redis.asyncio.Redis.from_url(url, protocol=2) as client:
            assert all(await asyncio.gather(*(client.ping() for _ in range(60))))


def test_in_memory_stops_although_a_reader_is_blocked():
    with in_memory() as url:
        reader = connect(url).connection_pool.make_connection()
        reader.send_command("BLPOP", "nothing", 0)
    with pytest.raises(redis.ConnectionError):
        reader.read_response()
    assert not listens(url)


def test_a_real_server_keeps_its_data_between_runs(tmp_path, program):
    folder = tmp_path / "not yet made"
    with redis_server(folder, program) as url, connect(url) as client:
        client.set("kept", "yes")
    assert not listens(url)
    with redis_server(folder, program) as url, connect(url) as client:
        assert client.get("kept") == b"yes"


def test_a_real_server_needs_a_password_that_only_the_url_holds(tmp_path, program):
    with redis_server(tmp_path, program) as url, connect(url) as client:
        parts = urlsplit(url)
        with connect(f"redis://127.0.0.1:{parts.port}") as stranger, pytest.raises(redis.AuthenticationError):
            stranger.ping()
        assert parts.password not in " ".join(psutil.Process(client.info()["process_id"]).cmdline())
    assert not any(parts.password.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_real_server_is_out_of_reach_of_ctrl_c(tmp_path, program):
    with redis_server(tmp_path, program) as url, connect(url) as client:
        assert os.getsid(client.info()["process_id"]) != os.getsid(0)


def test_a_real_server_does_not_outlive_a_killed_owner(tmp_path, program):
    own = f"""
from pathlib import Path
from turnfleet_broker.embedded import redis_server
with redis_server(Path({str(tmp_path)!r}), {program!r}) as url:
    input(url + "\\n")
"""
    with subprocess.Popen([sys.executable, "-c", own], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        url = owner.stdout.readline().decode().strip()
        assert listens(url)
        owner.kill()
        wait_for(lambda: not listens(url), "the server to stop")


def test_two_servers_cannot_share_a_folder(tmp_path, program):
    with (
        redis_server(tmp_path, program),
        pytest.raises(ConfigError, match="another server is using"),
        redis_server(tmp_path, program),
    ):
        pass


def test_a_failed_start_gives_the_cause(tmp_path, program):
    (tmp_path / "appendonly.aof").write_text("garbage\n")
    with pytest.raises(ConfigError, match=r"exited with status 1: .*append only file"), redis_server(tmp_path, program):
        pass


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(ConfigError, match="cannot start no-such-server"), redis_server(tmp_path, "no-such-server"):
        pass


def test_embedded_prefers_a_real_server(tmp_path, program, monkeypatch):
    name = os.path.basename(program)
    (tmp_path / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path))
    with embedded(tmp_path / "data") as (url, description), connect(url) as client:
        assert client.info()["aof_enabled"]
        assert description == f"{name}, with its data in {tmp_path / 'data'}"


def test_embedded_falls_back_to_memory_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with embedded(tmp_path / "data") as (url, description), connect(url) as client:
        assert client.ping()
        assert "in memory" in description
