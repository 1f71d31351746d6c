"""A pytest plugin that keeps what the wire's own tests feed the parsers, as the fuzzer's seeds."""

import os
from collections import Counter
from hashlib import sha256
from pathlib import Path
from weakref import WeakKeyDictionary

from fuzzing.targets import BREAK
from seamwitness import wire
from seamwitness.wire import ReplyReader
from seamwitness.wire.apis.mcp import McpConversation
from seamwitness.wire.sockets.socket import Socket

MOST_BYTES = 20_000
MOST_PER_TEST = 12
_kept = Counter()
_asked = {}
_parts = WeakKeyDictionary()


def keep(target, parts):
    test = os.environ.get("PYTEST_CURRENT_TEST")
    if sum(map(len, parts)) < MOST_BYTES and _kept[test] < MOST_PER_TEST:
        _kept[test] += 1
        data = BREAK.join(parts)
        Path(os.environ["SEEDS"], target, sha256(data).hexdigest()).write_bytes(data)


def after(owner, name, note):
    original = getattr(owner, name)

    def noting(*arguments, **named):
        result = original(*arguments, **named)
        note(*arguments, *named.values())
        return result

    setattr(owner, name, noting)


def asked(method, scheme, host, port, target, headers, body):
    _asked["last"] = (f"{method} {host} {target}", body)


def began(reader, facts, status, headers):
    start, body = _asked.get("last", ("", b""))
    head = f"{start} {status} {dict(headers).get('content-encoding', '')}"
    _parts[reader] = [head.encode(errors="replace"), body, bytearray()]


def fed(reader, data):
    if len(_parts[reader][2]) < MOST_BYTES:
        _parts[reader][2] += data[:MOST_BYTES]


def said(target):
    def note(conversation, sender, kind, data):
        parts = _parts.setdefault(conversation, [b"/"])
        if len(parts) < 30:
            parts.append(b">" * (sender == "client") + data)
            keep(target, parts)

    return note


def pytest_configure():
    after(wire, "read_request", asked)
    after(ReplyReader, "__init__", began)
    after(ReplyReader, "feed", fed)
    after(ReplyReader, "end", lambda reader, _: keep("exchange", _parts[reader]))
    after(Socket, "message", said("socket"))
    after(McpConversation, "message", said("mcp_stdio"))
