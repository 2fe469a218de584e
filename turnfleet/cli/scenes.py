"""The demo's scenes. It plays the customer and the supervisor, through the same client as any other service."""

from contextlib import aclosing

import click

from turnfleet.cli.view import TurnView, speaker
from turnfleet.demo import hurried, story, support
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import TurnfleetError


async def play(client: Client) -> None:
    first, second = _Conversation(client, "teapot"), _Conversation(client, "cups")

    _scene("Reads run side by side")
    await first.customer_says(story.WHERE)

    _scene("A cancel in the middle of a refund")
    await first.customer_says(story.REFUND, cancel_refund=True)

    _scene(f"Refunds above {support.dollars(support.REFUND_LIMIT_CENTS)} in all need a supervisor")
    _aside("A new conversation, with the same customer.")
    await second.customer_says(story.BROKEN)

    _scene("A silent conversation is closed")
    _aside(f"The agent's idle timeout is three minutes. The demo runs a copy with {hurried.IDLE_SECONDS} s instead.")
    await second.stay_silent()
    await second.customer_says(story.NEIGHBOUR)

    _scene("A person takes over, and hands back")
    await client.handover(second.id, by=story.SUPERVISOR)
    _aside("Sam has seen that question, and takes the conversation over.")
    await second.customer_says(story.PERSON)
    await second.show(await client.say(second.id, story.SUPERVISOR_SAYS, by=story.SUPERVISOR))
    await client.handback(second.id, by=story.SUPERVISOR)
    _aside("Sam hands it back. The agent sees all that was said.")
    await second.customer_says(story.RECAP)


class _Conversation:
    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id = client, id
        self._shown: str | None = None

    async def customer_says(self, line: str, *, cancel_refund: bool = False) -> None:
        click.echo(speaker("customer") + line)
        turn = await self._client.send("support", line, conversation=self.id, context={"customer": story.CUSTOMER})
        await self.show(turn, cancel_refund=cancel_refund)

    async def show(self, turn: Turn, *, cancel_refund: bool = False) -> None:
        view = TurnView(speaker("support"))
        async with aclosing(turn.events()) as events:
            async for event in events:
                view.show(event)
                self._shown = event.id
                if event.type == "approval_requested":
                    _aside("It could wait for days, and holds no worker. Sam, the supervisor, approves.")
                    await self._client.approve(self.id, event.call_id, by=story.SUPERVISOR)
                elif event.type == "tool_progress" and cancel_refund:
                    _aside("The customer presses Stop. The refund is left to finish; nothing new starts.")
                    await turn.cancel("the customer pressed Stop")
        if (await turn.result()).status not in ("completed", "cancelled" if cancel_refund else None):
            raise TurnfleetError("the demo's turn did not complete")

    async def stay_silent(self) -> None:
        async with aclosing(self._client.follow(self.id, after=self._shown)) as events:
            async for event in events:
                if event.type == "status" and event.code == "closed":
                    TurnView().show(event)
                    return


def _scene(title: str) -> None:
    click.secho(f"\n── {title}", bold=True)


def _aside(text: str) -> None:
    click.secho(f"  ({text})", fg="magenta")
