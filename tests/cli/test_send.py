import asyncio
import json
import signal

import pytest

from tests.cli.running import until
from turnfleet import Result
from turnfleet.testing import Call, Fault, Reply


async def test_replies_go_to_stdout_and_tools_to_stderr(cli, serve):
    running = await serve([Reply("One moment.", Call("whoami")), "You are Ada."])
    flags = ["-c", "c1", "--tenant", "acme", "--context", '{"customer": "ada"}', "--priority", "background"]
    sent = await cli.run("send", "shop", "-", *flags, input="\ufeffWho am I, señor?\r\n".encode())

    assert (sent.status, sent.out) == (0, "One moment.\nYou are Ada.\n")
    assert sent.err == "  → whoami()\n  ✓ whoami: acme/ada\n"
    page = await running.client.for_tenant("acme").messages("c1")
    assert page.messages[0].text == "Who am I, señor?"


async def test_an_idempotency_key_gives_the_same_turn(cli, serve):
    running = await serve(["Hello."])
    stored = json.loads((await cli.run("send", "shop", "Hi", "-k", "m1", "--no-wait", "--json")).out)
    finished = json.loads((await cli.run("send", "shop", "Hi", "-k", "m1", "--json")).out)

    assert list(finished) == ["conversation", "turn", *Result.__struct_fields__]
    assert stored == {"conversation": finished["conversation"], "turn": finished["turn"]}
    assert (finished["status"], finished["text"], running.api.served) == ("completed", "Hello.", 1)


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        (Fault(401), 3, "! failed: "),
        (Reply(Call("whoami")), 5, "! limit reached: "),
    ],
)
async def test_the_exit_status_tells_how_the_turn_ended(cli, serve, answer, status, words):
    await serve(lambda request: answer)
    sent = await cli.run("send", "shop", "Hi")
    assert sent.status == status
    assert words in sent.err


async def test_a_terminal_gets_text_as_it_streams_and_ctrl_c_cancels(cli, serve):
    running = await serve([Reply("Once upon a time", asyncio.Event())])
    sending = cli.start("send", "shop", "A story, please", terminal=True)
    await sending.prints("Once upon a time")
    sending.signal(signal.SIGINT)

    assert (await sending.ended()).status == 4
    assert sending.out.count("Once upon a time") == 1
    await until(lambda: running.api.open_streams == 0, lambda: "the model's stream to close")


async def test_neither_model_nor_tool_can_steer_the_terminal(cli, serve):
    attack = "\x1b]0;title\x07\x9b2J\r\x08\x7f"
    await serve(lambda request: f"Done{attack}" if request.step else Reply(Call("whoami", {"suffix": attack})))
    shown, as_json = await asyncio.gather(
        cli.run("send", "shop", "Hi", terminal=True), cli.run("send", "shop", "Hi", "--json")
    )

    assert "Done␛]0;title␇" in shown.out and "None␛]0;title␇" in shown.out
    assert "\x1b]" not in shown.out and not set("\x07\x9b\x08\x7f") & set(shown.out)
    assert as_json.out.rstrip().isprintable()
    assert json.loads(as_json.out)["text"] == f"Done{attack}"


async def test_a_turn_that_nobody_takes_is_remarked_on_and_can_be_cancelled(cli, real_redis, namespace):
    cli.use(real_redis.url, namespace)
    impatient = {f"turnfleet.cli.watching.{name}": 0 for name in ("_PATIENCE_SECONDS", "_QUEUE_PATIENCE_SECONDS")}
    waiting = cli.start("send", "shop", "Anybody?", "-c", "c1", patches=impatient)
    await waiting.remarks("Nothing has picked the turn up yet")
    await cli.start("send", "shop", "Me too.", "-c", "c1", patches=impatient).remarks("The message is queued")
    assert (await cli.run("send", "shop", "Hello?", "-c", "c1", "--no-wait")).out == "c1\n"

    assert (await cli.run("cancel", "c1", "--because", "closing time")).out.endswith(
        "Cancelled the turns of 1 conversation.\n"
    )
    assert (await waiting.ended()).status == 4
    assert "cancelled: closing time" in waiting.err
    assert (await cli.run("cancel", "c1")).out == "Cancelled the turns of 0 conversations; 1 skipped.\n"


async def test_bad_input_gives_one_line(cli, serve):
    await serve([])
    attempts = {
        "the known ones are: shop": cli.start("send", "shpo", "Hi"),
        "empty": cli.start("send", "shop", "-"),
        "not UTF-8": cli.start("send", "shop", "-", input=b"\xff\xfe"),
        "must be a JSON object": cli.start("send", "shop", "Hi", "--context", "[1]"),
        "there is no conversation 'c9'": cli.start("cancel", "c9"),
    }
    for words, attempt in attempts.items():
        assert words in (await attempt.ended()).error_line
