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


def wait(socket, kind):
    return next(event for event in socket if event.type == kind).response


def responses():
    with openai.OpenAI().responses.connect() as socket:
        socket.response.create(model="gpt-4o", input="hi", generate=False)
        wait(socket, "response.completed")
        items = "hi"
        while items:
            socket.response.create(model="gpt-4o", input=items)
            items = list(run_tools(wait(socket, "response.completed")))


def realtime():
    with openai.OpenAI().realtime.connect(model="gpt-realtime") as socket:
        tools = [{"type": "function", "name": "bash"}]
        socket.session.update(session={"type": "realtime", "tools": tools})
        socket.input_audio_buffer.append(audio="U09VTkQ=")
        while items := list(run_tools(wait(socket, "response.done"))):
            for item in items:
                socket.conversation.item.create(item=item)
            socket.response.create()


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


responses()
realtime()
asyncio.run(live())
