"""A user's app, which the suite builds into the image."""

import asyncio
import os

import tomlkit  # noqa: F401  only requirements.txt brings it, and every role must find it

from turnfleet import Agent, App, Schedule, Webhook, tool, workspace_tools


@tool
async def pay(invoice: str) -> str:
    """Pay an invoice."""
    with open("/tmp/ledger", "a") as ledger:
        print(invoice, file=ledger)
    await asyncio.sleep(0.05)
    return "paid"


@tool(approval=True)
async def pay_large(invoice: str) -> str:
    """Pay an invoice that somebody must look at first."""
    return await pay(invoice)


tools = [pay, pay_large, *workspace_tools("/workspaces", pool="workspace")]
app = App(
    [Agent("clerk", model="claude-sonnet-5-6", tools=tools)],
    schedules=[Schedule("leap-day", "0 0 29 2 *", "clerk", "[]")],
    webhooks=[Webhook("crm", url, secret_env="CRM_SECRET")] if (url := os.getenv("CRM_URL")) else [],
)
