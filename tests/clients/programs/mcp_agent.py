"""Calls an MCP server's tools with the official client, once in each mode that it is given."""

import asyncio
import sys

from mcp import Client
from reporting import claim, show


async def on_progress(done, total, message):
    show(message)


async def main(url, *modes):
    for mode in modes:
        async with Client(url, mode=mode) as client:
            await client.list_tools()
            for name, arguments in [
                ("read", {"path": "café.txt"}),
                ("read", {"path": "missing.txt"}),
                ("build", {"target": f"for {client.protocol_version}"}),
            ]:
                result = await client.call_tool(name, arguments, progress_callback=on_progress)
                # Agents dump a result in either spelling.
                dumped = result.model_dump(mode="json", by_alias=mode == "legacy")
                claim(type="mcp", server="files", name=name, arguments=arguments, result=dumped)


asyncio.run(main(*sys.argv[1:]))
