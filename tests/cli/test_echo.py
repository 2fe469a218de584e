from turnfleet import Agent, App
from turnfleet.cli.echo import echo


async def test_after_a_handback_it_repeats_the_message_and_not_the_note(fleet):
    client = (await fleet(App([Agent("shop", model="claude-sonnet-5-6")]), echo)).client
    await (await client.send("shop", "Hi", conversation="c1")).result()
    await client.handover("c1")
    await client.handback("c1", "Be brief.")
    assert (await (await client.send("shop", "[1, 2]", conversation="c1")).result()).text == "You said: [1, 2]"
