"""A stdio server made with the official SDK."""

import os
import warnings

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import SamplingMessage, TextContent

warnings.simplefilter("ignore")
server = MCPServer("files", log_level="CRITICAL")


@server.tool()
async def read(path: str, ctx: Context) -> str:
    if path == "missing.txt":
        raise ToolError("no such file")
    await ctx.report_progress(1, 2, path)
    return f"The text of {path}"


@server.tool()
async def summarise(ctx: Context) -> str:
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Well?"))
    return (await ctx.session.create_message([question], max_tokens=9)).content.text


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "")


server.run()
