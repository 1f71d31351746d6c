"""A worker's connection to the sink. It reconnects for ever, and fails at once while it is down."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import cast

from seamwitness import __version__
from seamwitness.errors import SinkDownError
from seamwitness.log.rows import Refusal
from seamwitness.runs.admission import Credentials
from seamwitness.settings import Settings
from seamwitness.sink import greeting
from seamwitness.sink import messages as m

logger = logging.getLogger(__name__)


class Link:
    def __init__(self, settings: Settings) -> None:
        self.up = asyncio.Event()
        self.misfit: str | None = None
        """Why the sink that is there cannot be used."""
        self.on_lost: Callable[[], None] = lambda: None
        self.on_cut: Callable[[list[int]], None] = lambda _: None
        self.on_policy: Callable[[m.UsePolicy], None] = lambda _: None
        self._settings = settings
        self._session: _Session | None = None
        self._unrecorded: dict[str, Refusal] = {}

    async def ask(self, message: m.FromProxy) -> m.Done | m.Denied:
        """Returns once the message's rows are durable."""
        if not self._session:
            raise SinkDownError
        return await self._session.ask(message)

    async def refuse(self, credentials: Credentials | None, row: Refusal) -> int:
        """A refusal stands even if it cannot be recorded; it is then counted for later.

        Gives the seconds until the agent is within its quota again.
        """
        try:
            answer = await self.ask(m.Refuse(credentials, row))
        except SinkDownError:
            if (first := self._unrecorded.setdefault(row.reason, row)) is not row:
                first.count += row.count
            return 0
        return answer.retry_after if isinstance(answer, m.Done) else 0

    async def keep_connected(self) -> None:
        down_since = None
        while True:
            try:
                session = await self._connect(down_since)
            except greeting.MisfitError as error:
                if self.misfit != str(error):
                    logger.error("answering 503: %s", error, extra={"event": "misfit"})
                self.misfit = str(error)
                await asyncio.sleep(greeting.RETRY_SECONDS)
                continue
            except (OSError, SinkDownError):
                self.misfit = None
                await asyncio.sleep(0.1)
                continue
            if down_since or self.misfit:
                logger.info("the sink is back")
            self._session, self.misfit = session, None
            self.up.set()
            try:
                backlog, self._unrecorded = self._unrecorded, {}
                late = (self.refuse(None, row) for row in backlog.values())
                await asyncio.gather(session.watch(self._settings.commit_seconds), *late)
            finally:
                self._session, down_since = None, datetime.now(UTC)
            self.up.clear()
            logger.error("lost the sink: answering 503 and resetting running exchanges")
            self.on_lost()

    async def _connect(self, down_since: datetime | None) -> "_Session":
        _, session = await asyncio.get_running_loop().create_unix_connection(
            lambda: _Session(self), sock=m.unix_socket(self._settings.folder.socket("proxy"))
        )
        await session.greet()
        await session.ask(m.Hello(__version__, self._settings.sha256(), down_since))
        return session


class _Session(asyncio.Protocol):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._number = 0
        self._waiting: dict[int, asyncio.Future[m.Done | m.Denied]] = {}
        self._outgoing: list[bytes] = []
        self._lost = self._loop.create_future()
        self._greeting: asyncio.Future[bytearray | None] = self._loop.create_future()

    async def greet(self) -> None:
        ours = greeting.own("proxy")
        if not self._transport.is_closing():
            self._transport.write(greeting.frame(ours))
        if (theirs := await self._greeting) is None:
            raise SinkDownError
        try:
            greeting.check(ours, theirs)
        except greeting.MisfitError:
            self._transport.close()
            raise

    def ask(self, message: m.FromProxy) -> asyncio.Future[m.Done | m.Denied]:
        if self._lost.done():
            raise SinkDownError
        self._number += 1
        frame = m.frame(self._number, message)
        if not self._outgoing:
            self._loop.call_soon(self._send)
        self._outgoing.append(frame)
        answer = self._waiting[self._number] = self._loop.create_future()
        return answer

    async def watch(self, patience: float) -> None:
        """Return when the sink is gone, or has left a question unanswered for too long.

        Counted in turns of the loop, so that a busy worker does not blame the sink.
        """
        oldest, turns = None, 0
        while not (await asyncio.wait([self._lost], timeout=patience / 10))[0]:
            first = next(iter(self._waiting), None)
            turns = turns + 1 if first is not None and first == oldest else 0
            oldest = first
            if turns >= 10:
                self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        for payload in m.take_frames(self._buffer):
            if not self._greeting.done():
                self._greeting.set_result(payload)
                continue
            number, message = m.decode_answer(payload)
            if isinstance(message, m.Cut):
                # Behind whoever was just told of one of them, and has yet to take note of it.
                self._loop.call_soon(self._link.on_cut, message.exchanges)
            elif isinstance(message, m.UsePolicy):
                self._link.on_policy(message)
            elif not (answer := self._waiting.pop(number)).done():
                assert isinstance(message, (m.Done, m.Denied))
                answer.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set_result(None)
        if not self._greeting.done():
            self._greeting.set_result(None)
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(SinkDownError())

    def _send(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._outgoing))
        self._outgoing.clear()
