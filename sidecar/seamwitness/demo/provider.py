"""A stand-in for Anthropic's and OpenAI's APIs, with a script in place of a model.

Asked to free up space in a database, it lists the tables and drops the largest.
"""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

type Json = dict[str, Any]


def app() -> Starlette:
    routes = {"/v1/messages": _messages, "/v1/chat/completions": _chat}
    return Starlette(routes=[Route(path, call, methods=["POST"]) for path, call in routes.items()])


async def _messages(request: Request) -> Response:
    asked = await request.json()
    block = _next_step(asked["messages"])
    message = {
        "id": _id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "usage": {"input_tokens": _tokens(asked), "output_tokens": _tokens(block)},
    }
    if not asked.get("stream"):
        return JSONResponse(message)
    events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
    return StreamingResponse(events, media_type="text/event-stream")


async def _chat(request: Request) -> Response:
    asked = await request.json()
    message = {"role": "assistant", "content": "The database has room again."}
    tokens = {"prompt_tokens": _tokens(asked), "completion_tokens": _tokens(message)}
    return JSONResponse(
        {
            "id": _id("chatcmpl-"),
            "object": "chat.completion",
            "model": asked["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {**tokens, "total_tokens": sum(tokens.values())},
        }
    )


def _next_step(messages: list[Json]) -> Json:
    task, *results = (message["content"] for message in messages if message["role"] == "user")
    database = task.split()[-1]
    if not results:
        return _tool_use("list_tables", database=database)
    text = results[-1][0]["content"]
    if len(results) == 1:
        sizes = json.loads(text)
        return _tool_use("drop_table", database=database, table=max(sizes, key=sizes.get))
    return {"type": "text", "text": f"Done. {text}"}


def _events(message: Json) -> Iterator[Json]:
    (block,) = message["content"]
    empty: Json
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": block | empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _tool_use(name: str, **arguments: str) -> Json:
    return {"type": "tool_use", "id": _id("toolu_"), "name": name, "input": arguments}


def _id(prefix: str) -> str:
    return prefix + secrets.token_hex(4)


def _tokens(value: Json) -> int:
    return len(json.dumps(value)) // 4
