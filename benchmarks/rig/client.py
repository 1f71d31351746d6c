"""A lean client: one TLS connection, to a server or through a proxy."""

import asyncio
import os
import ssl
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from rig import framing
from rig.replies import SOCKET_MODEL


class RefusedError(Exception):
    pass


FAILURES = (RefusedError, OSError, asyncio.IncompleteReadError)


@dataclass(frozen=True)
class Route:
    port: int
    ca: Path
    proxy: int | None = None
    login: str = ""
    """NAME:TOKEN for the proxy."""
    key: str = "sk-ant-benchmark"


@cache
def _trusting(ca: Path) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca)


@dataclass
class Connection:
    route: Route
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def open(cls, route: Route) -> Self:
        streams = await asyncio.open_connection("127.0.0.1", route.proxy or route.port, limit=2**20)
        self = cls(route, *streams)
        try:
            if route.proxy:
                login = f"Proxy-Authorization: Basic {b64encode(route.login.encode()).decode()}\r\n"
                self._send_head(f"CONNECT localhost:{route.port}", login if route.login else "")
                await self.head()
            await self.writer.start_tls(_trusting(route.ca), server_hostname="localhost")
        except BaseException:
            self.close()
            raise
        return self

    def send(self, path: str, body: bytes) -> None:
        self._send_head(
            f"POST {path}",
            f"x-api-key: {self.route.key}\r\nanthropic-version: 2023-06-01\r\n"
            "accept: application/json, text/event-stream\r\nuser-agent: benchmark\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n",
            body,
        )

    async def head(self, status: bytes = b"200") -> bytes:
        head = await self.reader.readuntil(b"\r\n\r\n")
        if head[9:12] != status:
            body, _ = await framing.read_body(head, self.reader)
            raise RefusedError(f"{head.splitlines()[0].decode()}: {body[:500]!r}")
        return head

    async def post(self, path: str, body: bytes) -> tuple[bytes, int]:
        """The reply, and how many reads it took."""
        self.send(path, body)
        return await framing.read_body(await self.head(), self.reader)

    async def upgrade(self) -> None:
        self._send_head(
            f"GET /v1/responses?model={SOCKET_MODEL}",
            f"Authorization: Bearer {self.route.key}\r\nConnection: Upgrade\r\n"
            "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {b64encode(os.urandom(16)).decode()}\r\n",
        )
        await self.head(b"101")

    async def converse(self, message: bytes) -> bytes:
        """The event that ends the call."""
        self.writer.write(framing.frame(message, masked=True))
        while b'"response.completed"' not in (event := (await framing.read_frame(self.reader))[1]):
            pass
        return event

    def close(self) -> None:
        self.writer.close()

    def _send_head(self, line: str, headers: str, body: bytes = b"") -> None:
        head = f"{line} HTTP/1.1\r\nHost: localhost:{self.route.port}\r\n{headers}\r\n"
        self.writer.write(head.encode() + body)
