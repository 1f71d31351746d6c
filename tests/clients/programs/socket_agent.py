"""Uses a tool over each SDK's WebSocket client, and prints an honest ledger."""

import asyncio
import json

import openai
from google import genai

RESULT = {"files": ["a.txt"]}


def report(**line):
    print(json.dumps(line))


def report_tool(call_id, name, arguments):
    report(type="tool", tool_call_id=call_id, name=name, arguments=arguments, result=RESULT)


def run_tools(response):
    usage = response.usage
    report(
        response_id=response.id, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
    )
    for call in (item for item in response.output if item.type == "function_call"):
        report_tool(call.call_id, call.name, json.loads(call.arguments))
        yield {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": json.dumps(RESULT),
        }


async def wait(socket, kind):
    return (await anext(event async for event in socket if event.type == kind)).response


# The sync client shares one TLS session between threads, and now and then loses its handshake.
async def responses():
    async with openai.AsyncOpenAI().responses.connect() as socket:
        await socket.response.create(model="gpt-4o", input="hi", generate=False)
        await wait(socket, "response.completed")
        items = "hi"
        while items:
            await socket.response.create(model="gpt-4o", input=items)
            items = list(run_tools(await wait(socket, "response.completed")))


async def realtime():
    async with openai.AsyncOpenAI().realtime.connect(model="gpt-realtime") as socket:
        tools = [{"type": "function", "name": "bash"}]
        await socket.session.update(session={"type": "realtime", "tools": tools})
        await socket.input_audio_buffer.append(audio="U09VTkQ=")
        while items := list(run_tools(await wait(socket, "response.done"))):
            for item in items:
                await socket.conversation.item.create(item=item)
            await socket.response.create()


async def live():
    client = genai.Client(api_key="gemini-fake-key")
    config = {"tools": [{"function_declarations": [{"name": "bash"}]}]}
    async with client.aio.live.connect(model="gemini-live-2.5-flash", config=config) as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": "hi"}]})
        async for message in session.receive():
            for call in message.tool_call.function_calls if message.tool_call else ():
                report_tool(call.id, call.name, call.args)
                result = {"id": call.id, "name": call.name, "response": RESULT}
                await session.send_tool_response(function_responses=result)
            if usage := message.usage_metadata:
                sent, made = usage.prompt_token_count, usage.response_token_count
                report(input_tokens=sent, output_tokens=made)


for use in responses, realtime, live:
    asyncio.run(use())
