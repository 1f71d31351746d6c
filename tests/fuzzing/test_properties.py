"""The fuzzer's targets, on a few seeded inputs."""

import json
import random
import re

import pytest
from websockets.frames import Frame, Opcode

from fuzzing import targets
from fuzzing.mutations import mutate
from fuzzing.targets import BREAK
from recordings import exchanges, needs_recordings
from replies import ASK, mcp_call, mcp_result, message, message_events, tool_use
from seamwitness.wire.apis import APIS

REPLY = message("msg_1", tool_use())
RESPONSE = {"id": "r", "object": "response", "model": "m", "output": [], "usage": {}}
CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
SOCKET = [
    (">", {"type": "response.create", "model": "m", "input": []}),
    ("", {"type": "response.created", "response": RESPONSE}),
    ("", {"type": "response.output_item.done", "output_index": 0, "item": CALL}),
    ("", {"type": "response.completed", "response": RESPONSE | {"output": [CALL]}}),
    ("", {"type": "response.done", "response": RESPONSE | {"object": "realtime.response"}}),
    (">", mcp_call("read", path="a")),
    ("", mcp_result("text")),
]


def walk(target, data, rng, steps):
    for _ in range(steps):
        target(data := mutate(data, rng))


def test_every_route_takes_any_reply():
    rng = random.Random(1)
    for route in (route for api in APIS for route in api.routes):
        method, path = re.sub(r"{.*?}", "x", route).split()
        head = f"{method} api.openai.com /v1{path} 200".encode()
        for reply in (json.dumps(REPLY).encode(), b"".join(message_events(REPLY))):
            walk(targets.exchange, BREAK.join([head, json.dumps(ASK).encode(), reply]), rng, 2)


@needs_recordings
def test_recordings_with_changed_values():
    rng = random.Random(2)
    for one in (one for one in exchanges() if len(one.response_body) < 10_000):
        head = f"{one.method} {one.host} {one.target} {one.status}".encode()
        walk(targets.exchange, BREAK.join([head, one.request_body, one.response_body]), rng, 3)


@pytest.mark.parametrize("target", [targets.socket, targets.mcp_stdio])
def test_messages_in_any_order_give_whole_exchanges(target):
    rng = random.Random(3)
    for _ in range(60):
        said = [f"{mark}{json.dumps(value)}".encode() for mark, value in rng.choices(SOCKET, k=8)]
        walk(target, BREAK.join([rng.choice([b"/v1/responses", b"/v1/realtime"]), *said]), rng, 3)


def test_frames_with_a_changed_byte():
    rng = random.Random(4)
    parts = [(Opcode.TEXT, b"a", False), (Opcode.PING, b"", True), (Opcode.CONT, b"b" * 200, True)]
    whole = b"".join(Frame(*part).serialize(mask=False) for part in parts)
    for _ in range(300):
        data = bytearray(whole * 2)
        data[rng.randrange(12)] = rng.randrange(256)
        targets.frames(bytes(data))
