"""Requests' bodies. Their text is made and escaped beforehand, so a call only joins bytes."""

import os
from collections.abc import Iterator
from functools import cache
from itertools import count, cycle
from random import Random
from string import ascii_lowercase

from rig.replies import MODEL, SOCKET_MODEL, encoded
from rig.standin import PACE

TURNS = 180
"""A conversation then starts afresh. It grows from 13 to 383 KB, which is 200 KB on average."""
_PASSAGES, _PASSAGE_BYTES = 8192, 1740
_NUMBERS = count(int.from_bytes(os.urandom(8)))
_MARKER = b',"cache_control":{"type":"ephemeral"}'
_TURN = (
    b',{"role":"assistant","content":[{"type":"text","text":"Reading it."},'
    b'{"type":"tool_use","id":"toolu_%s","name":"tool_0","input":{"path":"/src/%s.py"}}]},'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%s","content":"%s"'
)


@cache
def _passages() -> Iterator[bytes]:
    """Like source code, with newlines, quotes and a little that is not ASCII."""
    rng = Random(0)
    words = ["".join(rng.choices(ascii_lowercase, k=rng.randint(2, 9))) for _ in range(5000)]
    shapes = ['    {} = {}("{} {}", {})', "def {}({}, {}={}) -> {}:", "    # {} {} {} {} {}."]
    shapes = [*shapes * 20, "    # {} {} → {} {} {}."]
    lines = [
        encoded(rng.choice(shapes).format(*rng.choices(words, k=5)) + "\n")[1:-1]
        for _ in range(100_000)
    ]
    each = round(_PASSAGE_BYTES * len(lines) / sum(map(len, lines)))
    return cycle([b"".join(rng.choices(lines, k=each)) for _ in range(_PASSAGES)])


def text(passages: int = 1) -> bytes:
    """The inside of a JSON string. No two are the same."""
    return b"%d " % next(_NUMBERS) + b"".join(next(_passages()) for _ in range(passages))


@cache
def _tools() -> bytes:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    tool = b'{"name":"tool_%d","description":"%s","input_schema":%s}'
    return b',"tools":[%s]' % b",".join(tool % (n, text(), encoded(schema)) for n in range(6))


def _ask(messages: list[bytes], stream: bool, pace_ms: int, tools: bytes = b"") -> bytes:
    system = b"You are a coding agent." + (b" %s%05d" % (PACE, pace_ms) if pace_ms else b"")
    start = b'{"model":"%s","max_tokens":4096,"messages":[' % MODEL.encode()
    end = b'],"system":"%s"%s,"stream":%s}' % (system, tools, encoded(stream))
    return b"".join([start, *messages, end])


def question(stream: bool = False, pace_ms: int = 0) -> bytes:
    return _ask([b'{"role":"user","content":"%s %s"}' % (text(2), b"Why? " * 70)], stream, pace_ms)


def mcp_call() -> bytes:
    call = b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"read",%s}}'
    number = next(_NUMBERS) % 2**48
    return call % (number, b'"arguments":{"path":"/src/%d.py","limit":200}' % number)


def socket_call() -> bytes:
    return b'{"type":"response.create","model":"%s","input":"%s"}' % (
        SOCKET_MODEL.encode(),
        text(2),
    )


class Conversation:
    """Each request adds the last reply's tool call and its result, and moves the cache's marker."""

    def __init__(self, turns: int, passages: int = 1) -> None:
        self._passages = passages
        self._begin()
        for _ in range(turns):
            self._add(b"%024d" % next(_NUMBERS))

    def request(self, stream: bool = False, pace_ms: int = 0) -> bytes:
        return _ask([self._history, _MARKER, b"}]}"], stream, pace_ms, _tools())

    def hear(self, reply: bytes) -> None:
        if self._turns >= TURNS:
            self._begin()
        else:
            at = reply.index(b"toolu_") + len(b"toolu_")
            self._add(reply[at : at + 24])

    def _begin(self) -> None:
        self._turns = 0
        self._history = bytearray(b'{"role":"user","content":[{"type":"text","text":"%s"' % text())

    def _add(self, name: bytes) -> None:
        self._turns += 1
        self._history += b"}]}" + _TURN % (name, name, name, text(self._passages))
