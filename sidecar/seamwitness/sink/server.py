"""The sink's sockets, and the group commit.

Commits block the loop on purpose: what arrives during one flush forms the next group.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import msgspec

from seamwitness import layout
from seamwitness.settings import Settings
from seamwitness.sink import hearing, vitals
from seamwitness.sink import messages as m
from seamwitness.sink.greeting import Door
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.policy_file import PolicyFile
from seamwitness.sink.sessions import ApiSession, ProxySession
from seamwitness.sink.tracing import KernelSession
from seamwitness.sink.writer import Writer

TICK_SECONDS = 0.5
ERASING_SECONDS = 0.01
"""Between two steps, so that recording has most of the time."""
_LAST_WORDS_TURNS = 40
logger = logging.getLogger(__name__)


async def serve(settings: Settings, stop: asyncio.Event, ready: Callable[[], None]) -> None:
    writer = Writer(settings.folder, settings.origin, _log_progress, settings.certs)
    hearing.hold(writer, settings)
    layout.publish(settings.certs / "log.vkey", writer.verifier.vkey)
    server = _Server(writer, settings, stop)
    listeners = []
    for observer in m.DECODERS:
        path = settings.folder.socket(observer)
        layout.make_private_folder(path.parent)
        path.unlink(missing_ok=True)
        listeners.append(
            await asyncio.get_running_loop().create_unix_server(
                partial(_Connection, server, observer), sock=m.unix_socket(path, listen=True)
            )
        )
    ready()
    erasing = asyncio.create_task(server.keep_erasing())
    while not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), TICK_SECONDS)
        server.step(server.tick)
    erasing.cancel()
    await server.hear_out_tracers()
    for listener in listeners:
        listener.close()
    server.finish()


def _log_progress(seq: int) -> None:
    if seq and seq % 250_000 == 0:
        logger.info("checked %s rows of the log", f"{seq:,}")


class _Server:
    def __init__(self, writer: Writer, settings: Settings, stop: asyncio.Event) -> None:
        self.writer = writer
        self.settings = settings
        self.lifecycle = Lifecycle(writer, settings)
        self.lifecycle.on_cut = self._cut
        self.policy_file = PolicyFile(writer, self.lifecycle.guarding, settings)
        self.connections: set[_Connection] = set()
        self.door = Door()
        self._stop = stop
        self._failure: Exception | None = None
        self._finished = False
        self._commit_due = False

    def step(self, action: Callable[..., None], *arguments: Any) -> None:
        """Do something that may add rows, and see to their commit."""
        self._guarded(action, *arguments)
        if not self._commit_due:
            self._commit_due = True
            asyncio.get_running_loop().call_soon(self._guarded, self._commit)

    def tick(self) -> None:
        if self.policy_file.refreshed():
            self.tell_policy()
        self.lifecycle.tick()

    def tell_policy(self) -> None:
        for connection in self.connections:
            connection.tell_policy()

    async def keep_erasing(self) -> None:
        while True:
            self.step(self.lifecycle.eraser.step)
            await asyncio.sleep(ERASING_SECONDS if self.lifecycle.eraser.is_busy else TICK_SECONDS)

    async def hear_out_tracers(self) -> None:
        lifecycle = self.lifecycle
        for _ in range(_LAST_WORDS_TURNS):
            if not sum(lifecycle.tracers.hold_up(run.id) for run in lifecycle.ending_with_us()):
                return
            await asyncio.sleep(TICK_SECONDS / 10)

    def finish(self) -> None:
        for connection in self.connections:
            if not isinstance(connection.session, KernelSession):  # It is there as its runs close.
                self._guarded(connection.session.end)
        self._guarded(self._commit)
        self._guarded(self.lifecycle.stop)
        self._finished = True
        if self._failure:
            raise self._failure

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        if self._failure or self._finished:
            return
        try:
            action(*arguments)
        except Exception as error:
            # Memory may now be ahead of the disk, so nothing more is written or acknowledged.
            self._failure = error
            self._stop.set()

    def _commit(self) -> None:
        self._commit_due = False
        self.writer.commit()
        for connection in self.connections:
            connection.send_answers()

    def _cut(self, exchanges: list[int]) -> None:
        for connection in self.connections:
            session = connection.session
            if isinstance(session, ProxySession):
                own = [e for e in exchanges if session.exchanges.pop(e, None) is not None]
                if own:
                    connection.answers.append(m.frame(0, m.Cut(own)))


class _Connection(asyncio.Protocol):
    def __init__(self, server: _Server, observer: str) -> None:
        self.session: ProxySession | KernelSession | ApiSession
        if observer == "proxy":
            self.session = ProxySession(server.writer, server.lifecycle, server.settings)
        elif observer == "kernel":
            self.session = KernelSession(server.writer, server.lifecycle)
        else:
            self.session = ApiSession(server.writer, server.lifecycle)
        self.answers: list[bytes] = []
        self._server, self._observer, self._greeted = server, observer, False
        self._decode: Callable[[bytearray], tuple[int, Any]] = m.DECODERS[observer]
        self._buffer, self._is_worker = bytearray(), False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(self._server.door.greeting)
        self._server.connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._server.step(self._handle_frames)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._server.step(self.session.end)

    def send_answers(self) -> None:
        if self.answers and not self._transport.is_closing():
            self._transport.write(b"".join(self.answers))
        self.answers.clear()

    def tell_policy(self) -> None:
        if self._is_worker:
            path, policy = self._server.settings.policy, self._server.lifecycle.guarding.policy
            self.answers.append(
                m.frame(
                    0,
                    m.UsePolicy(
                        policy.text,
                        str(path) if path else None,
                        {agent: [*above] for agent, above in policy.kin.items()},
                    ),
                )
            )

    def _handle_frames(self) -> None:
        for payload in m.take_frames(self._buffer):
            if not self._greeted:
                if not self._server.door.admits(payload, self._observer):
                    return self._transport.close()
                self._greeted = True
                continue
            try:
                number, message = self._decode(payload)
            except (ValueError, RecursionError, msgspec.DecodeError):
                logger.error("dropped a connection that sent what its socket does not accept")
                self._transport.abort()
                return
            answer: m.FromSink
            if isinstance(message, m.Hello):
                self._is_worker = True
                self.tell_policy()
            if isinstance(message, m.AskVitals):
                server = self._server
                answer = vitals.of(
                    server.writer, server.lifecycle, server.door.misfit, server.policy_file.problem
                )
            else:
                answer = self.session.handle(message)
            if isinstance(message, m.OpenRun) and message.charter and message.charter.parent:
                self._server.tell_policy()
            self.answers.append(m.frame(number, answer))
