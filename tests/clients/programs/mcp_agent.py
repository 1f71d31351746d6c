"""Makes the tool calls of a plan with the official MCP client. It prints its ledger."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from reporting import claim, show

MODEL = "https://api.anthropic.com/v1/messages"


async def sample(context, params):
    turns = [{"role": turn.role, "content": turn.content.text} for turn in params.messages]
    ask = {"model": "model-1", "max_tokens": params.max_tokens, "messages": turns}
    async with httpx2.AsyncClient() as http:
        reply = (await http.post(MODEL, json=ask)).json()
    content = types.TextContent(text=reply["content"][0]["text"])
    return types.CreateMessageResult(role="assistant", content=content, model=reply["model"])


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"sure": True})


async def outcome(client, name, arguments, by_alias):
    async def on_progress(done, total, message):
        show(message)
        if name == "hang":
            call.cancel()

    call = asyncio.create_task(client.call_tool(name, arguments, progress_callback=on_progress))
    try:
        return {"result": (await call).model_dump(mode="json", by_alias=by_alias)}
    except MCPError:
        return {"status": "error"}
    except asyncio.CancelledError:
        return {"status": "cancelled"}


async def main(plan):
    for url, mode, calls in plan:
        async with Client(
            sse_client(url) if mode == "sse" else url,
            mode="auto" if mode == "auto" else "legacy",
            sampling_callback=sample,
            elicitation_callback=elicit,
        ) as client:
            await client.list_tools()
            for name, arguments in calls:
                # Agents dump a result in either spelling.
                ended = await outcome(client, name, arguments, by_alias=mode != "auto")
                claim(type="mcp", server="files", name=name, arguments=arguments, **ended)


asyncio.run(main(json.loads(sys.argv[1])))
