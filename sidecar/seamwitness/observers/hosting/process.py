"""One process of the hosted server, as messages in and messages out."""

import asyncio
import logging
import signal
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from seamwitness.errors import TooLargeError, describe
from seamwitness.observers.hosting import messages
from seamwitness.observers.hosting.messages import INTERNAL_ERROR, Message, RefusedError
from seamwitness.observers.stdio.child import GRACE_SECONDS, Child
from seamwitness.observers.stdio.lines import CHUNK_BYTES, MAX_MESSAGE_BYTES, Lines

logger = logging.getLogger(__name__)


class Process:
    def __init__(self, command: Sequence[str], receive: Callable[[Message], None]) -> None:
        try:
            self._child = Child(command)
        except OSError as error:
            logger.error("cannot start the server: %s", describe(error))
            raise RefusedError(502, "the server cannot be started", INTERNAL_ERROR) from None
        self._receive = receive
        self._loop = asyncio.get_running_loop()
        self._pipe: asyncio.WriteTransport | None = None
        self._early = bytearray()
        self._exited: asyncio.Future[int] = self._loop.create_future()
        self._stopping = asyncio.Event()
        self._printed_junk = False
        threading.Thread(target=self._wait, daemon=True).start()
        self.ended = asyncio.create_task(self._live())
        """Done once its last message is delivered and its whole group is gone."""

    @property
    def is_ending(self) -> bool:
        return self._stopping.is_set() or self._exited.done()

    def check_room(self) -> None:
        """Waiting instead would hold a session for ever, if its server has hung."""
        if self._pipe and self._pipe.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            raise RefusedError(503, "the server is not reading its input", INTERNAL_ERROR)

    def send(self, message: Message) -> None:
        if not self._pipe:
            self._early += message.line + b"\n"
        elif not self._pipe.is_closing():
            self._pipe.write(message.line + b"\n")

    def stop(self) -> None:
        self._stopping.set()

    def _wait(self) -> None:
        status = self._child.wait()
        self._child.signal(signal.SIGKILL)  # What it left behind.
        self._child.release()
        self._loop.call_soon_threadsafe(self._exited.set_result, status)

    async def _live(self) -> None:
        pipe, _ = await self._loop.connect_write_pipe(asyncio.Protocol, self._child.input)
        self._pipe = pipe
        pipe.write(bytes(self._early))
        self._early.clear()
        reading = asyncio.create_task(self._read())
        stopping = asyncio.create_task(self._stopping.wait())
        ends: list[asyncio.Future[Any]] = [reading, stopping, self._exited]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        expected = self._stopping.is_set()
        self.stop()
        pipe.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            await asyncio.wait([self._exited], timeout=GRACE_SECONDS)
            if not self._exited.done():
                self._child.signal(number)
        status = await self._exited
        if not expected:
            logger.warning("the server ended by itself, with status %d", status)
        if pipe.get_write_buffer_size():
            pipe.abort()
        with suppress(TimeoutError):  # A daemon that it started may still hold the pipe.
            await asyncio.wait_for(reading, GRACE_SECONDS)

    async def _read(self) -> None:
        reader, lines = asyncio.StreamReader(CHUNK_BYTES), Lines()
        pipe, _ = await self._loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._child.output
        )
        try:
            while chunk := await reader.read(CHUNK_BYTES):
                for line in lines.feed(chunk):
                    self._take(line)
            self._take(lines.rest())
        except TooLargeError as error:
            # There is no telling whose answer it was, and that client would wait for ever.
            logger.error("stopping the server: %s", error)
            self.stop()
        finally:
            pipe.close()

    def _take(self, line: bytes) -> None:
        try:
            found, _ = messages.read(line.removeprefix(BOM_UTF8))
        except ValueError:
            if line.strip() and not self._printed_junk:
                self._printed_junk = True
                logger.warning("the server prints lines that are not JSON-RPC; they are dropped")
            return
        for message in found:
            self._receive(message)
