"""A TLS stand-in for a provider: Anthropic Messages, an MCP tool, and Responses on a WebSocket.

It searches a request and does not parse it, so that it takes little of the CPU under test.
"""

import asyncio
import multiprocessing
import os
import re
import signal
import socket
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha1
from itertools import count
from pathlib import Path

import uvloop

from rig import framing, replies
from seamwitness import authority

PACE = b"pace-ms="
"""In a request's text, since a gateway drops headers that it does not know."""
_SOCKET_KEY = re.compile(rb"sec-websocket-key: *(\S+)", re.IGNORECASE)
_SOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_CALL_ID = re.compile(rb'"id": ?(\d+)')
_OK = b"HTTP/1.1 200 OK\r\nrequest-id: req_%s\r\ncontent-type: "
_WHOLE = _OK + b"application/json\r\ncontent-length: %d\r\n\r\n%s"
_STREAM = _OK + b"text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


class Provider:
    def __init__(self) -> None:
        self.numbers = count(int.from_bytes(os.urandom(8)))
        self.hurries = 0

    async def serve(self, listener: socket.socket, identity: Path) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(identity)
        server = await asyncio.start_server(
            self.connected, sock=listener, ssl=context, backlog=4096, limit=2**20
        )
        await server.serve_forever()

    async def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                while True:
                    head = await reader.readuntil(b"\r\n\r\n")
                    if key := _SOCKET_KEY.search(head):
                        return await self.converse(key[1], reader, writer)
                    await self.answer(head, (await framing.read_body(head, reader))[0], writer)
            except (asyncio.IncompleteReadError, OSError):
                pass

    async def answer(self, head: bytes, body: bytes, writer: asyncio.StreamWriter) -> None:
        number = next(self.numbers)
        name = b"%024d" % number
        tool = number % 4 == 0 or body.rfind(b'"input_schema"') >= 0
        if head.startswith(b"POST /hurry"):
            self.hurries += 1
            reply = b"{}"
        elif head.startswith(b"POST /mcp"):
            reply = replies.MCP_RESULT.replace(b'"@"', _CALL_ID.search(body)[1]).replace(b"@", name)
        elif body.rfind(b'"stream":true') >= 0 or body.rfind(b'"stream": true') >= 0:
            at = body.rfind(PACE) + len(PACE)
            pace = int(body[at : at + 5]) / 1000 if at >= len(PACE) else 0
            return await self.stream(name, replies.STREAMS[tool], pace, writer)
        else:
            reply = replies.MESSAGES[tool].replace(b"@", name)
        return writer.write(_WHOLE % (name, len(reply), reply))

    async def stream(
        self, name: bytes, events: list[bytes], pace: float, writer: asyncio.StreamWriter
    ) -> None:
        """A paced stream sends what it has left at once after a `POST /hurry`."""
        hurries = self.hurries
        writer.write(_STREAM % name)
        for template in events:
            event = template.replace(b"@", name)
            writer.write(b"%x\r\n%s\r\n" % (len(event), event))
            if pace and hurries == self.hurries and template is not events[-1]:
                await asyncio.sleep(pace)
                if writer.is_closing():
                    return
        writer.write(b"0\r\n\r\n")

    async def converse(
        self, key: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        writer.write(
            b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\n"
            b"sec-websocket-accept: %s\r\n\r\n" % b64encode(sha1(key + _SOCKET_GUID).digest())
        )
        while (frame := await framing.read_frame(reader))[0] != framing.CLOSE:
            if frame[0] in framing.MESSAGE_ENDS:
                name = b"%024d" % next(self.numbers)
                for event in replies.SOCKET_EVENTS:
                    writer.write(framing.frame(event.replace(b"@", name)))


def _provide(listener: socket.socket, identity: Path) -> None:
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, signal.SIG_DFL)
    uvloop.run(Provider().serve(listener, identity))


@contextmanager
def stand_in(folder: Path) -> Iterator[int]:
    """Gives its port. All in one folder share root.pem, their CA, and server.pem."""
    if not (folder / "root.pem").exists():
        ca = authority.new_ca()
        (folder / "root.pem").write_text(ca.public_pem())
        (folder / "server.pem").write_text(authority.issue(ca, "localhost").pem())
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=_provide, args=(listener, folder / "server.pem"), daemon=True
        )
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()
            process.join()
