"""The stand-in's replies, built once. It puts a new number in the place of each `@`."""

import json

MODEL, SOCKET_MODEL = "claude-sonnet-4-5", "gpt-5"
EVENTS = 100

type Json = dict[str, object]

_WORDS = [f"word{n} " for n in range(EVENTS)]
_TOOL = {"type": "tool_use", "id": "toolu_@", "name": "tool_0", "input": {"path": "/src/@.py"}}
_USAGE = {
    "input_tokens": 40,
    "cache_read_input_tokens": 20_000,
    "cache_creation_input_tokens": 500,
    "output_tokens": 100,
}
_MESSAGE = {"id": "msg_@", "type": "message", "role": "assistant", "model": MODEL, "usage": _USAGE}
_STOP = {False: "end_turn", True: "tool_use"}


def encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _message(tool: bool) -> bytes:
    content = [{"type": "text", "text": "@ " + "".join(_WORDS)}, *[_TOOL] * tool]
    return encoded({**_MESSAGE, "content": content, "stop_reason": _STOP[tool]})


def _block(index: int, start: Json, deltas: list[Json]) -> list[Json]:
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _stream(tool: bool) -> list[bytes]:
    arguments = json.dumps(_TOOL["input"])
    pieces = [arguments[at : at + 3] for at in range(0, len(arguments), 3)]
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    call = _block(1, {**_TOOL, "input": {}}, deltas) if tool else []
    words = ["@ ", *_WORDS][: EVENTS - len(call) - 5]
    events = [
        {"type": "message_start", "message": {**_MESSAGE, "content": []}},
        *_block(
            0, {"type": "text", "text": ""}, [{"type": "text_delta", "text": w} for w in words]
        ),
        *call,
        {"type": "message_delta", "delta": {"stop_reason": _STOP[tool]}, "usage": _USAGE},
        {"type": "message_stop"},
    ]
    return [b"event: %s\ndata: %s\n\n" % (e["type"].encode(), encoded(e)) for e in events]


def _socket_events() -> list[bytes]:
    words = ["@ ", *_WORDS[:15]]
    response = {"id": "resp_@", "object": "response", "model": SOCKET_MODEL, "output": []}
    item = {"id": "msg_@", "type": "message", "role": "assistant", "content": []}
    done = item | {"content": [{"type": "output_text", "text": "".join(words)}]}
    place = {"item_id": "msg_@", "output_index": 0, "content_index": 0}
    usage = {"input_tokens": 1000, "output_tokens": 16, "total_tokens": 1016}
    ending = {"status": "completed", "output": [done], "usage": usage}
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"type": "response.output_text.delta", **place, "delta": word} for word in words),
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": response | ending},
    ]
    return [encoded(event | {"sequence_number": n}) for n, event in enumerate(events)]


MESSAGES = {tool: _message(tool) for tool in (False, True)}
STREAMS = {tool: _stream(tool) for tool in (False, True)}
"""By whether they have a tool call."""
SOCKET_EVENTS = _socket_events()
_RESULT = {"content": [{"type": "text", "text": "File @:\n" + "\n".join(_WORDS)}], "isError": False}
MCP_RESULT = encoded({"jsonrpc": "2.0", "id": "@", "result": _RESULT})
