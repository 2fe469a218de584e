"""`demo`: the support agent, on real processes."""

import asyncio

import click

from turnfleet.cli.children import treat_termination_as_ctrl_c


@click.command()
@click.option("--live", is_flag=True, help="Use the real API, with your ANTHROPIC_API_KEY. This costs money.")
def demo(live: bool) -> None:
    """Watch a customer-support agent handle refunds, with a supervisor at hand.

    It runs on a coordinator and a tool worker in separate processes, against a scripted model: no key is needed.
    """
    from turnfleet.cli.stage import perform

    treat_termination_as_ctrl_c()
    asyncio.run(perform(live))
