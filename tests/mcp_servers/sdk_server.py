"""A server of the 2026 protocol, on the official SDK. It speaks HTTP if PORT is set, else stdio."""

import os

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("sdk", log_level="ERROR")
cancelled = []


class Colour(BaseModel):
    colour: str


@server.tool()
async def ask(ctx: Context, who: str) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return f"{who} likes {ctx.input_responses['q'].content['colour']}"
    form = types.ElicitRequestFormParams(message=f"Colour of {who}?", requested_schema=Colour.model_json_schema())
    return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=form)})


@server.tool()
async def ask_the_old_way(ctx: Context, who: str) -> str:
    return f"{who} likes {(await ctx.elicit(f'Colour of {who}?', Colour)).data.colour}"


@server.tool()
async def hang(ctx: Context) -> None:
    try:
        await ctx.report_progress(1, message="waiting")
        await anyio.sleep_forever()
    finally:
        cancelled.append(True)


@server.tool()
async def cancellations() -> int:
    return len(cancelled)


@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "here", name="new")
    await ctx.notify_tools_changed()


if port := os.environ.get("PORT"):
    server.run("streamable-http", host="127.0.0.1", port=int(port))
else:
    server.run()
