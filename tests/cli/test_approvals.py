import json
import shlex
import signal

import pytest

from turnfleet import Agent, App, Client, tool
from turnfleet.cli.approving import all_waiting, input_lines
from turnfleet.testing import Call, Reply

QUESTION = "Approve? "
CTRL_D = "\x04"


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def bank(cli, fleet, paid):
    """The message "pay 1 2" makes two calls that need approval; "delegate pay 1" has a sub-agent make one."""

    @tool(approval=True)
    async def pay(to: str) -> str:
        """Pay somebody."""
        paid.append(to)
        return f"paid {to}"

    def model(request):
        verb, _, rest = request.prompt.partition(" ")
        if request.step:
            return "Outcome: " + "; ".join(result.text for result in request.results)
        if verb == "delegate":
            return Reply(Call("delegate", {"agent": "clerk", "prompt": rest}))
        return Reply(*(Call("pay", {"to": to}) for to in rest.split())) if verb == "pay" else f"Heard {verb}."

    clerk = Agent("clerk", model="claude-sonnet-5-6", tools=[pay])
    running = await fleet(App([Agent("bank", model="claude-sonnet-5-6", tools=[pay], subagents=[clerk])]), model)
    cli.use(running.settings.redis_url, running.settings.namespace)
    cli.env["LOGNAME"] = "bo"
    return running.client


async def chatting(cli, typed):
    chat = cli.start("chat", "bank", "-c", "c1", terminal=True)
    await chat.prints("you> ")
    chat.type(typed)
    await chat.prints(QUESTION)
    return chat


async def waiting_turn(client, text, conversation):
    turn = await client.send("bank", text, conversation=conversation)
    async for event in turn.events():
        if event.type == "approval_requested":
            return turn, event.call_id
    raise AssertionError("no approval was requested")


async def test_chat_takes_only_a_plain_yes_that_follows_the_question(cli, bank, paid):
    chat = await chatting(cli, "pay ann ben\ny\n")
    assert '"to": "ann"' in chat.out and '"to": "ben"' not in chat.out
    for no_answer in "", "yes but only half", "sure":
        chat.type(f"{no_answer}\n")
        await chat.prints(QUESTION)
    assert len(await bank.approvals()) == 2

    chat.type("n not her\n")
    await chat.prints('"to": "ben"')
    await chat.prints(QUESTION)
    chat.type("Y\n")
    for words in "denied by bo: not her", "approved by bo", "Outcome: ", "you> ":
        await chat.prints(words)
    assert paid == ["ben"]


async def test_chat_asks_for_a_sub_agent_and_shows_its_progress(cli, bank, paid):
    chat = await chatting(cli, "delegate pay ann\n")
    assert "pay, for the sub-agent clerk, waits for approval" in chat.out
    chat.type("y\n")
    await chat.prints('· clerk: pay {"to":')
    await chat.prints("you> ")
    assert paid == ["ann"]


async def test_chat_notices_an_answer_from_elsewhere_and_drops_half_of_its_own(cli, bank, paid):
    chat = await chatting(cli, "pay ann ben\n")
    chat.type("y")
    await chat.prints("y")
    first, second = await bank.approvals()
    await bank.deny("c1", first.call_id, by="cy")
    await chat.prints("answered elsewhere")
    await chat.prints(QUESTION)
    chat.type("\n")
    await chat.prints(QUESTION)
    assert await bank.approvals() == [second]

    await bank.cancel("c1")
    for words in "no longer waits", "denied by cy", "! cancelled", "you> ":
        await chat.prints(words)
    assert paid == []


async def test_ctrl_d_leaves_a_question_for_the_next_chat_and_ctrl_c_cancels_it(cli, bank, paid):
    chat = await chatting(cli, "pay ann\n")
    chat.type(CTRL_D)
    assert (await chat.ended()).status == 0
    assert len(await bank.approvals()) == 1

    resumed = cli.start("chat", "bank", "-c", "c1", terminal=True)
    await resumed.prints('"to": "ann"')
    await resumed.prints(QUESTION)
    resumed.signal(signal.SIGINT)
    await resumed.prints("! cancelled")
    await resumed.prints("you> ")
    assert (await bank.approvals(), paid) == ([], [])


async def test_a_piped_line_is_a_message_and_never_an_answer(cli, bank, paid):
    chat = cli.start("chat", "bank", "-c", "c1", input=b"pay ann\ny\n")
    await chat.remarks("turnfleet deny c1 ")
    [approval] = await bank.approvals()
    await bank.deny("c1", approval.call_id)

    assert (await chat.ended()).out.endswith("bank> Heard y.\n")
    assert paid == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_send_gives_a_command_that_answers(cli, bank, paid, flags):
    sending = cli.start("send", "bank", "delegate pay ann", "--conversation=-it's mine", "--tenant", "acme", *flags)
    await sending.remarks("turnfleet deny")
    [command] = [line for line in sending.err.splitlines() if "turnfleet approve" in line]
    assert '"to": "ann"' in sending.err

    assert (await cli.run(*shlex.split(command)[1:])).out == "Approved.\n"
    assert ((await sending.ended()).status, paid) == (0, ["ann"])
    assert "approv" not in sending.out


async def test_approvals_are_listed_and_answered_once_in_somebodys_name(cli, bank, paid):
    assert (await cli.run("approvals")).err == "Nothing waits for approval.\n"
    first, to_ann = await waiting_turn(bank, "pay ann", "c1")
    second, to_ben = await waiting_turn(bank, "pay ben\x1b[2J", "c2")

    listing = await cli.run("approvals")
    assert listing.out.startswith(f"c1 {to_ann} ") and listing.err.startswith("2 waiting")
    assert '  pay: the tool needs approval\n    "to": "ben\\u001b[2J"\n' in listing.out
    listed = json.loads((await cli.run("approvals", "--json", "-c", "c1")).out)
    assert list(listed) == ["conversation", "call_id", "name", "input", "reason", "requested_at"]
    assert (listed["call_id"], listed["input"]) == (to_ann, {"to": "ann"})

    assert "must name somebody" in (await cli.run("approve", "c1", to_ann, "--by", " ")).error_line
    assert "no call" in (await cli.run("approve", "c1", to_ben)).error_line
    assert [(await cli.run("approve", "c1", to_ann)).out for _ in range(2)] == ["Approved.\n"] * 2
    assert (await cli.run("deny", "c2", to_ben, "--by", "cy", "--reason", "too much")).out == "Denied.\n"
    assert "already been denied" in (await cli.run("approve", "c2", to_ben)).error_line
    answers = [e.message for turn in (first, second) async for e in turn.events() if e.type == "status" and e.call_id]
    assert (answers, paid) == (["The call was approved by bo.", "The call was denied by cy: too much"], ["ann"])


async def test_every_page_is_listed(bank, monkeypatch):
    await waiting_turn(bank, "pay a b c", "c1")
    monkeypatch.setitem(Client.approvals.__kwdefaults__, "limit", 2)
    assert [each.input["to"] async for each in all_waiting(bank)] == ["a", "b", "c"]


def test_an_input_is_shown_whole_with_nothing_invisible():
    input = {"a\nb": "señor\r\x7f\x9b\u202e\u200b\ufe0f\U000e0041" + "x" * 5000, "n": [1, {"b": None}]}
    lines = input_lines(input)
    assert json.loads(f"{{{','.join(lines)}}}") == input
    assert {each for each in "".join(lines) if not " " <= each <= "~"} == {"ñ"}
