"""Ways to put bytes through the wire package, and small replies to put through it."""

import copy
import gzip
import json
import struct
import zlib
from dataclasses import dataclass
from urllib.parse import urlsplit

import brotli
import msgspec
import zstandard

from seamwitness.log import rows
from seamwitness.wire import ReplyReader, Summary, limits, read_request

COMPRESSORS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
    ("gzip, zstd", lambda data: zstandard.compress(gzip.compress(data))),
]


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def ask(url, body=b"", headers=(), method="POST"):
    scheme, _, rest = url.partition("://")
    authority, slash, target = rest.partition("/")
    parts = urlsplit(f"//{authority}")
    port = parts.port or 443
    return read_request(method, scheme, parts.hostname, port, slash + target, headers, encode(body))


def sse(*events):
    return b"".join(b"data: " + encode(event) + b"\n\n" for event in events)


def lines(*values):
    return b"".join(encode(value) + b"\n" for value in values)


def array(*values):
    return b"[" + b",\r\n".join(json.dumps(value, indent=1).encode() for value in values) + b"\n]"


def frame(payload, **headers):
    """One frame of an AWS event stream. `event_type` stands for the header `:event-type`."""
    head, payload = b"", encode(payload)
    for name, value in ({"message_type": "event"} | headers).items():
        name = f":{name.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value.encode()
    data = struct.pack("!II", len(head) + len(payload) + 16, len(head))
    data += struct.pack("!I", zlib.crc32(data)) + head + payload
    return data + struct.pack("!I", zlib.crc32(data))


def frames(*events):
    """Each event is an object with one member, as boto3 gives it."""
    return b"".join(frame(v, event_type=name) for event in events for name, v in event.items())


def split(data, rng):
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.choice([1, 8, 200])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def bytewise(data):
    return [data[at : at + 1] for at in range(len(data))]


@dataclass
class Outcome:
    complete: bool
    entries: list
    summary: Summary

    @property
    def call(self):
        return self.summary.call

    @property
    def rows(self):
        return [entry.row for entry in self.entries]

    @property
    def tool_calls(self):
        latest = {row.index: row for row in self.rows if isinstance(row, rows.ToolCall)}
        return [latest[index] for index in sorted(latest)]


def answer(request, body, status=200, headers=(), clean=True):
    """A tuple is the body's chunks."""
    reader = ReplyReader(request, status, headers)
    for chunk in body if isinstance(body, tuple) else [encode(body)]:
        reader.feed(chunk)
    complete = reader.end(clean)
    return Outcome(complete, reader.entries, reader.summary())


NASTY = [None, True, -1, 1e300, 2**70, "", "\x01" * 128, "\ud800", "é" * 5000, [], [[]], {}, [{}]]


def mutations(value):
    """The value with each of its parts replaced in turn by each nasty one."""
    yield from NASTY
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            for member in mutations(value[key]):
                changed = copy.copy(value)
                changed[key] = member
                yield changed


def assert_storable(entries):
    for entry in entries:
        assert len(rows.encode(entry.row)) < rows.MAX_BODY_BYTES - 1000
        sent = msgspec.msgpack.decode(msgspec.msgpack.encode(entry), type=rows.Entry)
        assert sent == rows.Entry(entry.row, entry.content)
        assert getattr(entry.row, "unparsed", None) != limits.PARSER_FAILED


def assert_sound(outcome):
    summary = outcome.summary
    row = rows.Reply(body=summary.body, call=summary.call, unparsed=summary.unparsed)
    assert_storable([*outcome.entries, rows.Entry(row, summary.content)])


TURNS = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def messages(headers=()):
    return ask("https://llm.test/v1/messages", TURNS, headers)


def chat(headers=()):
    return ask("https://llm.test/v1/chat/completions", TURNS, headers)


def responses():
    return ask("https://llm.test/v1/responses", {"model": "m", "input": "hi"})


def rpc(rpc_id=1, method="tools/call", **params):
    params = params or {"name": "read", "arguments": {"path": "a"}}
    return {"jsonrpc": "2.0", "id": rpc_id, "method": method, "params": params}


def mcp(body=None):
    return ask("https://tools.test/rpc", body or rpc())


def rpc_result(rpc_id=1, **result):
    result = result or {"content": [{"type": "text", "text": "done"}]}
    return {"jsonrpc": "2.0", "id": rpc_id, "result": result}


def block(kind, index, **members):
    return {"type": f"content_block_{kind}", "index": index, **members}


def chunk(finish=None, choice=0, **delta):
    return {"id": "c1", "choices": [{"index": choice, "delta": delta, "finish_reason": finish}]}


def tool_chunk(arguments, name=None, index=0, choice=0, **members):
    function = {"name": name, "arguments": arguments}
    return chunk(choice=choice, tool_calls=[{"index": index, "function": function, **members}])


def item_event(kind, index=0, **members):
    return {"type": f"response.{kind}", "output_index": index, **members}


def response(*output, status="completed"):
    usage = {"input_tokens": 7, "output_tokens": 5, "total_tokens": 12}
    head = {"id": "resp_1", "object": "response", "model": "m-1", "status": status}
    return head | {"output": list(output), "usage": usage}


ARGUMENTS = {"command": 'echo "é}"'}
_HEAD, _TAIL = '{"command": "echo \\', '"é}\\""}'

TOOL_USE = {"type": "tool_use", "id": "call_1", "name": "bash", "input": ARGUMENTS}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "model": "m-1",
    "content": [{"type": "text", "text": "Hé there"}, TOOL_USE],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 5},
}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
    block("start", 0, content_block={"type": "text", "text": "Hé"}),
    block("delta", 0, delta={"type": "text_delta", "text": " there"}),
    block("start", 1, content_block=TOOL_USE | {"input": {}}),
    block("delta", 1, delta={"type": "input_json_delta", "partial_json": _HEAD}),
    block("delta", 1, delta={"type": "input_json_delta", "partial_json": _TAIL}),
    block("stop", 1),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None},
    },
    {"type": "message_stop"},
]

_FUNCTION = {"name": "bash", "arguments": _HEAD + _TAIL}
_CHAT_USAGE = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
COMPLETION = {
    "id": "c1",
    "object": "chat.completion",
    "choices": [
        {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {
                "content": "Hé there",
                "tool_calls": [{"id": "call_1", "type": "function", "function": _FUNCTION}],
            },
        }
    ],
    "usage": _CHAT_USAGE,
}
CHAT_EVENTS = [
    chunk(content="Hé"),
    chunk(content=" there"),
    tool_chunk(_HEAD, "bash", id="call_1"),
    tool_chunk(_TAIL),
    chunk("tool_calls"),
    {"choices": [], "usage": _CHAT_USAGE},
    b"[DONE]",
]

FUNCTION_CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", **_FUNCTION}
RESPONSE = response(
    {"type": "message", "content": [{"type": "output_text", "text": "Hé there"}]}, FUNCTION_CALL
)
RESPONSE_EVENTS = [
    {"type": "response.created", "response": response(status="in_progress")},
    item_event("output_text.delta", delta="Hé there"),
    item_event("output_item.added", 1, item=FUNCTION_CALL | {"arguments": ""}),
    item_event("function_call_arguments.delta", 1, delta=_HEAD),
    item_event("function_call_arguments.done", 1, arguments=_HEAD + _TAIL),
    item_event("output_item.done", 1, item=FUNCTION_CALL),
    {"type": "response.completed", "response": RESPONSE},
]

# The request, the plain reply, the same reply's events, and the event that completes its call.
MODELS = {
    "anthropic.messages": (messages, MESSAGE, MESSAGE_EVENTS, 6),
    "openai.chat": (chat, COMPLETION, CHAT_EVENTS, 3),
    "openai.responses": (responses, RESPONSE, RESPONSE_EVENTS, 4),
}
