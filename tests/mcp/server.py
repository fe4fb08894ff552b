"""A real MCP server, on the official SDK of whichever major version is installed."""

import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field


class Colour(BaseModel):
    name: str


try:
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context, Elicit, Resolve
    from mcp.types import InputRequiredResult

    server = MCPServer("test")
    HTTP = {"host": "127.0.0.1", "port": int(sys.argv[-1])} if len(sys.argv) > 1 else {}

    def which() -> Elicit[Colour]:
        return Elicit("Which colour?", Colour)

    @server.tool(annotations=ToolAnnotations(destructiveHint=False))
    def paint(colour: Annotated[Colour, Resolve(which)]) -> str:
        return f"painted {colour.name}"

    @server.tool(annotations=ToolAnnotations(destructiveHint=False))
    def haggle(rounds: int, ctx: Context) -> str | InputRequiredResult:
        done = int(ctx.request_state or 0)
        return "agreed" if done == rounds else InputRequiredResult(request_state=str(done + 1))

except ImportError:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("test", host="127.0.0.1", port=int(sys.argv[-1]) if len(sys.argv) > 1 else 0)
    HTTP = {}

    @server.tool(annotations=ToolAnnotations(destructiveHint=False))
    async def paint(ctx: Context) -> str:
        return f"painted {(await ctx.elicit('Which colour?', Colour)).data.name}"


@server.tool(name="math.add", annotations=ToolAnnotations(readOnlyHint=True))
def add(a: int, b: int) -> int:
    return a + b


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def pid() -> int:
    return os.getpid()


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def find() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="Found one.")], structuredContent={"id": 7})


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def colours() -> list[str]:
    return ["red", "green"]


@server.tool()
def archive(owner: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Owner"})], ctx: Context) -> str:
    with Path("archived").open("a") as log:
        print(owner, file=log)
    return ctx.request_context.request.headers.get("mcp-param-owner", "no header")


@server.tool()
def crash_once() -> str:
    with Path("crashes").open("a") as log:
        log.write("x")
    if Path("crashes").read_text() == "x":
        print("out of luck", file=sys.stderr, flush=True)
        os._exit(1)
    return "survived"


if len(sys.argv) > 1:
    server.run("streamable-http", **HTTP)
else:
    server.run()
