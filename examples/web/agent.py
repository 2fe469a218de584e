"""The agent behind the chat page."""

from turnfleet import Agent, App, ToolContext, tool


@tool(read_only=True)
async def find_orders(ctx: ToolContext) -> list[str]:
    """List the customer's open orders."""
    return [f"A17, a teapot for {ctx.context['customer']}, arrives on Friday"]


app = App([Agent("support", model="claude-sonnet-5-6", system="Answer briefly, in plain text.", tools=[find_orders])])
