"""Opens the connection to a server, directly or through the operator's upstream proxy."""

import asyncio
import logging
import os
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from seamwitness.hosts import UpstreamProxy
from seamwitness_addons.internals.inlet import Inlet

CONNECT_SECONDS = 15
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
logger = logging.getLogger(__name__)


class PatientReader(Inlet):
    """Hands over what came before a reset, which may be the end of a complete reply."""

    was_reset = False

    def set_exception(self, exc: Exception) -> None:
        self.was_reset = True
        # If a write met the reset first, the server's answer is still in the socket.
        transport = vars(self)["_transport"]
        sock = (
            transport
            and not transport.get_extra_info("sslcontext")
            and transport.get_extra_info("socket")
        )
        with suppress(OSError):
            while sock and not vars(self)["_eof"] and (data := os.read(sock.fileno(), 1 << 16)):
                self.feed_data(data)
        self.feed_eof()


type Dialled = tuple[PatientReader, asyncio.StreamWriter]


@dataclass(frozen=True, slots=True)
class Direct:
    """The addresses that were vetted; the name must not be resolved a second time."""

    addresses: Sequence[str]
    port: int

    async def dial(self) -> Dialled:
        *others, last = self.addresses
        for address in others:
            try:
                return await _connect(address, self.port)
            except OSError:
                continue
        return await _connect(last, self.port)


@dataclass(frozen=True, slots=True)
class Tunnelled:
    """Always by CONNECT, so that the password is in no request that a server or agent can see."""

    proxy: UpstreamProxy
    tls: ssl.SSLContext | None
    target: str

    async def dial(self) -> Dialled:
        try:
            reader, writer = await _connect(self.proxy.host, self.proxy.port, self.tls)
            try:
                await self._ask(reader, writer)
            except BaseException:
                writer.transport.abort()
                raise
        except OSError as error:
            problem = f"the upstream proxy failed: {error.strerror or 'timed out'}"
            logger.warning("%s", problem)
            raise OSError(None, problem) from None
        return reader, writer

    async def _ask(self, reader: PatientReader, writer: asyncio.StreamWriter) -> None:
        lines = [f"CONNECT {self.target} HTTP/1.1".encode(), f"Host: {self.target}".encode()]
        if self.proxy.authorization:
            lines.append(b"Proxy-Authorization: " + self.proxy.authorization)
        writer.write(b"\r\n".join([*lines, b"", b""]))
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                status = _STATUS.match(await reader.readuntil(b"\r\n\r\n"))
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            status = None
        # Nothing else of its answer is passed on, since an error page may quote the request.
        if status and status[1] == b"407":
            raise OSError(None, "it answered 407; check the user and password in --upstream-proxy")
        if not status or not status[1].startswith(b"2"):
            raise OSError(None, f"it answered {status[1].decode() if status else 'no HTTP'}")


async def _connect(host: str, port: int, tls: ssl.SSLContext | None = None) -> Dialled:
    loop, reader = asyncio.get_running_loop(), PatientReader()
    async with asyncio.timeout(CONNECT_SECONDS):
        transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), host, port, ssl=tls
        )
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
