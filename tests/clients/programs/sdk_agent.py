"""Holds a conversation with one tool call in each of an official SDK's ways of asking."""

import asyncio
import importlib
import sys

from reporting import claim, show

QUESTION = {"role": "user", "content": "What is in the folder?"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def run_tool(id, name, arguments):
    result = f"a.txt\nfor {id}"
    claim(type="tool", tool_call_id=id, name=name, arguments=arguments, result=result)
    return result


class Messages:
    final, text_event, text_field = "get_final_message", "text", "text"

    def resource(self, client):
        return client.messages

    def request(self, history, streamed):
        tools = [{"name": "bash", "input_schema": SCHEMA}]
        return {"max_tokens": 64, "messages": history, "tools": tools}

    def follow_up(self, reply):
        use = reply.content[-1]
        result = run_tool(use.id, use.name, use.input)
        block = {"type": "tool_result", "tool_use_id": use.id, "content": result}
        return [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [block]},
        ]


class Chat:
    final, text_event, text_field = "get_final_completion", "content.delta", "delta"

    def resource(self, client):
        return client.chat.completions

    def request(self, history, streamed):
        function = {"name": "bash", "parameters": SCHEMA, "strict": True}
        request = {"messages": history, "tools": [{"type": "function", "function": function}]}
        return request | ({"stream_options": {"include_usage": True}} if streamed else {})

    def follow_up(self, reply):
        message = reply.choices[0].message
        [call] = message.tool_calls
        result = run_tool(call.id, call.function.name, call.function.arguments)
        return [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


class Responses:
    final, text_event, text_field = "get_final_response", "response.output_text.delta", "delta"

    def resource(self, client):
        return client.responses

    def request(self, history, streamed):
        tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
        return {"input": history, "tools": tools}

    def follow_up(self, reply):
        call = reply.output[-1]
        result = run_tool(call.call_id, call.name, call.arguments)
        output = {"type": "function_call_output", "call_id": call.call_id, "output": result}
        return [*reply.output, output]


def on_event(api, event):
    if event.type == api.text_event:
        show(getattr(event, api.text_field))


def ask(api, client, request, streamed):
    if not streamed:
        return api.resource(client).create(**request)
    with api.resource(client).stream(**request) as stream:
        for event in stream:
            on_event(api, event)
        return getattr(stream, api.final)()


async def ask_async(api, client, request, streamed):
    if not streamed:
        return await api.resource(client).create(**request)
    async with api.resource(client).stream(**request) as stream:
        async for event in stream:
            on_event(api, event)
        return await getattr(stream, api.final)()


async def converse(api, client, is_async, streamed):
    history = [QUESTION]
    for first in (True, False):
        request = {"model": "model-1", **api.request(history, streamed)}
        if is_async:
            reply = await ask_async(api, client, request, streamed)
        else:
            reply = ask(api, client, request, streamed)
        dumped = reply.model_dump(mode="json", warnings=False)
        claim(response=dumped, request_id=getattr(reply, "_request_id", None))
        if first:
            history += api.follow_up(reply)


async def main(package):
    name, apis = {
        "anthropic": ("Anthropic", [Messages()]),
        "openai": ("OpenAI", [Chat(), Responses()]),
    }[package]
    sdk = importlib.import_module(package)
    with getattr(sdk, name)() as sync_client:
        async with getattr(sdk, f"Async{name}")() as async_client:
            for api in apis:
                for streamed in (False, True):
                    await converse(api, sync_client, False, streamed)
                    await converse(api, async_client, True, streamed)


asyncio.run(main(sys.argv[1]))
