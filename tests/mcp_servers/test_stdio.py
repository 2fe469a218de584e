import sys

import psutil
import pytest

from tests.mcp_servers.support import Caller, cancel, is_running, plain
from tests.support.fleet import until
from turnfleet import ConfigError, ToolError
from turnfleet_tools.context import OutcomeUnknown
from turnfleet_tools.mcp import McpServer

RED = {"colour": "red"}


async def test_the_process_gets_the_variables_it_is_given_and_no_other_secret(serve, monkeypatch):
    server = plain(args=["${REGION:-eu}"], env={"TOKEN": "Bearer ${SHOP_TOKEN}"})
    monkeypatch.setenv("SHOP_TOKEN", "for-the-shop")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-the-worker")

    status = await (await serve(server)).json("status")

    assert (status["args"], status["env"]["TOKEN"]) == (["eu"], "Bearer for-the-shop")
    assert not {"ANTHROPIC_API_KEY", "SHOP_TOKEN"} & status["env"].keys()


async def test_a_missing_variable_is_named(caplog):
    with pytest.raises(ConfigError):
        await plain(env={"TOKEN": "${NO_SUCH_TOKEN}"}).serve(print)

    assert "MCP server s cannot be used: the variable NO_SUCH_TOKEN is not set" in caplog.text


async def test_a_missing_sdk_is_named(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "mcp", None)

    with pytest.raises(ConfigError):
        await plain().serve(print)

    assert "pip install 'turnfleet[mcp]'" in caplog.text


async def test_a_missing_command_is_logged_and_tried_again(serve, tmp_path, caplog):
    served = await serve(McpServer("s", command=tmp_path / "python", args=plain().address.args), wait=False)
    await until(lambda: "its command or cwd does not exist" in caplog.text)

    (tmp_path / "python").symlink_to(sys.executable)
    await until(lambda: served.tools)

    assert await served.json("put") == "put"


async def test_the_process_ends_with_the_worker(serve):
    served = await serve(plain())
    pid = (await served.json("status"))["pid"]

    await cancel(served.task)

    assert served.task.cancelled()
    assert not psutil.pid_exists(pid)


async def test_what_a_crashed_server_had_started_ends_with_it(serve):
    served = await serve(plain())
    _, helper = await served.json("spawn")

    with pytest.raises(OutcomeUnknown):
        await served.call("crash")

    await until(lambda: not is_running(helper))


async def test_a_line_that_never_ends_costs_only_the_connection(serve, monkeypatch):
    monkeypatch.setattr("turnfleet_tools.mcp.stdio._MAX_LINE_BYTES", 10_000)
    served = await serve(plain())

    with pytest.raises(OutcomeUnknown, match="was lost"):
        await served.call("flood", bytes=20_000)

    assert await served.json("put") == "put"


async def test_stray_output_and_half_a_character_do_not_leave_a_call_waiting(serve):
    assert (await (await serve(plain())).call("garble")).startswith("cut ")


async def test_progress_reaches_its_own_call_and_cancelling_reaches_the_server(serve):
    served, first, second = await serve(plain()), Caller(), Caller()

    await cancel(await served.begin("hang", first, note="one"), await served.begin("hang", second, note="two"))

    assert (first.reported, second.reported) == (["one (1/2)"], ["two (1/2)"])
    assert (await served.json("status"))["cancelled"] == 2


async def test_a_protocol_error_is_a_plain_failure(serve):
    with pytest.raises(ToolError, match=r"^No such order\.$"):
        await (await serve(plain())).call("reject")


async def test_an_unreadable_result_leaves_the_outcome_unknown(serve):
    with pytest.raises(OutcomeUnknown, match="no usable answer"):
        await (await serve(plain())).call("reply", content="not a list")


async def test_a_crash_leaves_the_outcome_unknown_and_the_next_call_finds_a_new_process(serve):
    served = await serve(plain())

    with pytest.raises(OutcomeUnknown, match="connection to the MCP server s was lost"):
        await served.call("crash")

    assert await served.json("put") == "put"


async def test_a_process_that_dies_between_calls_fails_none(serve, caplog):
    served = await serve(plain())
    pid = (await served.json("status"))["pid"]

    psutil.Process(pid).kill()
    await until(lambda: "is not connected" in caplog.text)

    assert (await served.json("status"))["pid"] != pid


@pytest.mark.parametrize(
    ("answer", "received"), [(RED, {"action": "accept", "content": RED}), (None, {"action": "decline"})]
)
async def test_a_question_goes_to_the_only_call(serve, answer, received):
    served, caller = await serve(plain()), Caller().reply(answer)

    assert await served.json("ask", caller) == received
    assert caller.questions == ["Which colour?"]


async def test_a_question_that_may_be_for_either_of_two_calls_is_declined(serve):
    served, other, asking = await serve(plain()), Caller(), Caller()
    hanging = await served.begin("hang", other, note="busy")

    assert await served.json("ask", asking) == {"action": "decline"}
    assert other.questions == asking.questions == []
    await cancel(hanging)


async def test_a_question_that_may_be_for_a_cancelled_call_is_declined_until_a_new_connection(serve):
    served, caller = await serve(plain()), Caller().reply(RED)
    await cancel(await served.begin("hang", note="busy"))

    assert await served.json("ask", caller) == {"action": "decline"}
    assert caller.questions == []
    assert await served.json("ask", caller) == {"action": "accept", "content": RED}
