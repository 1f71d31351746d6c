"""The benchmark's two ends: a TLS stand-in for a provider, and a lean client that loads it."""

import asyncio
import json
import re
import socket
import ssl
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import uvloop

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_ASKED = count()
"""No two requests are the same."""
_USAGE = {"input_tokens": 1000, "output_tokens": 100}
_MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": _USAGE}


@dataclass(frozen=True)
class Load:
    name: str
    connections: int
    requests: int
    tool_results: int = 0
    """Each adds 2 KB of history to a request of 4 KB."""
    stream: bool = False

    def request(self, port: int) -> bytes:
        messages: list[object] = [{"role": "user", "content": "word " * 800}]
        for n in range(self.tool_results):
            use = {"type": "tool_use", "id": f"t{n}", "name": "read", "input": {"path": f"{n}"}}
            result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": "line\n" * 300}
            messages += [{"role": "assistant", "content": [use]}]
            messages += [{"role": "user", "content": [result]}]
        ask = {"stream": self.stream, "model": "m", "max_tokens": 100, "messages": messages}
        body = json.dumps(ask).encode()
        head = (
            f"POST /v1/messages HTTP/1.1\r\nHost: localhost:{port}\r\nx-api-key: sk-ant-benchmark"
            f"\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body


def _plain() -> list[bytes]:
    content = [{"type": "text", "text": "word " * 100}]
    body = json.dumps({**_MESSAGE, "content": content, "stop_reason": "end_turn"}).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return [head % len(body) + body]


def _streamed() -> list[bytes]:
    delta = {"type": "text_delta", "text": "word "}
    events = [
        {"type": "message_start", "message": {**_MESSAGE, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *[{"type": "content_block_delta", "index": 0, "delta": delta}] * 95,
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": _USAGE},
        {"type": "message_stop"},
    ]
    texts = [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
    head = (
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    )
    return [head, *(b"%x\r\n%s\r\n" % (len(text), text) for text in [*texts, b""])]


async def _read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    if length := _LENGTH.search(head):
        return head, await reader.readexactly(int(length[1]))
    return head, await reader.readuntil(b"\r\n0\r\n\r\n")


def provide(listener: socket.socket, identity: Path) -> None:
    plain, streamed = _plain(), _streamed()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                _, body = await _read_message(reader)
                for part in streamed if body.startswith(b'{"stream": true') else plain:
                    writer.write(part)
        except (asyncio.IncompleteReadError, OSError):
            writer.close()

    async def serve() -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity)
        await (await asyncio.start_server(answer, sock=listener, ssl=context)).serve_forever()

    uvloop.run(serve())


async def apply(load: Load, proxy_port: int, port: int, ca: Path) -> None:
    context, request = ssl.create_default_context(cafile=ca), load.request(port)
    turns = iter(range(load.requests))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy_port)
        writer.write(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % port)
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(context, server_hostname="localhost")
        for _ in turns:
            writer.write(request.replace(b"word word ", b"%09d " % next(_ASKED), 1))
            head, _body = await _read_message(reader)
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"the proxy answered {head.splitlines()[0]!r}")
        writer.close()

    async with asyncio.timeout(300):
        await asyncio.gather(*(client() for _ in range(load.connections)))
