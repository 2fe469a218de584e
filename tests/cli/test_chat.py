import asyncio
import signal

from turnfleet.testing import Call, Reply

CTRL_D = "\x04"


async def test_ctrl_c_cancels_the_turn_and_keeps_the_chat(cli, serve):
    running = await serve([Reply("Once upon a time", asyncio.Event()), Reply(Call("whoami")), "You are Ada."])
    chat = cli.start("chat", "shop", "--context", '{"customer": "ada"}', terminal=True)
    await chat.prints("you> ")
    chat.type("A story, please\n")
    await chat.prints("Once upon a time")
    chat.signal(signal.SIGINT)
    await chat.prints("! cancelled")

    await chat.prints("you> ")
    chat.type("Who am I?\n")
    await chat.prints("✓ whoami: default/ada")
    await chat.prints("You are Ada.")
    await chat.prints("you> ")
    chat.type(CTRL_D)

    assert (await chat.ended()).status == 0
    assert running.api.requests[-1].first_prompt == "A story, please"


async def test_a_resumed_chat_recalls_what_was_said(cli, serve):
    running = await serve(["Hello, Ada.", "Ada."])
    await (await running.client.send("shop", "I am Ada.", conversation="c1")).result()
    chat = await cli.run("chat", "shop", "-c", "c1", input=b"\nMy name?\n")

    assert (chat.status, chat.out) == (0, "you> I am Ada.\nshop> Hello, Ada.\nshop> Ada.\n")
    assert len(running.api.requests[-1].messages) == 3


async def test_a_misspelt_agent_ends_the_chat(cli, serve):
    await serve([])
    chat = cli.start("chat", "shpo", terminal=True)
    await chat.prints("you> ")
    chat.type("Hi\n")
    await chat.prints("the known ones are: shop")
    assert (await chat.ended()).status == 1


async def test_a_persons_message_appears_while_the_prompt_waits_and_keeps_their_name(cli, serve):
    client = (await serve(["Hello."])).client
    await (await client.send("shop", "Hi", conversation="c1")).result()
    chat = cli.start("chat", "shop", "-c", "c1", terminal=True)
    await chat.prints("you> ")
    await client.handover("c1", by="sam")
    await chat.prints("handed over by sam")
    chat.type("Anybody?\n")
    await chat.prints("the agent stays silent")
    await chat.prints("you> ")
    await client.say("c1", "Sam here.", by="sam")
    await chat.prints("Sam here.")

    assert (await cli.run("chat", "shop", "-c", "c1")).out.endswith("you> Anybody?\nsam> Sam here.\n")


async def test_a_commands_answer_is_shown_as_a_reply(cli, serve):
    await serve([])
    assert (await cli.run("chat", "shop", input=b"/help\n")).out.startswith("shop> /help")
