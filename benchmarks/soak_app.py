"""The app that the soak runs. It is a module of its own so that the workers load nothing else."""

from turnfleet import Agent, App, ToolContext, tool


@tool(read_only=True)
async def look_up(order: str) -> str:
    return f"Order {order} has shipped. " * 20


@tool
def annotate(ctx: ToolContext, order: str) -> str:
    ctx.progress("saving")
    return f"Noted on {order}."


app = App([Agent("support", model="claude-sonnet-5-6", system="Help with orders.", tools=[look_up, annotate])])
