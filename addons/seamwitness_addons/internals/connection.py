"""One client's connection: runs the addons' hooks, and resets everything if one of them fails."""

import asyncio
import logging
import socket
import struct
import sys
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any, cast
from weakref import WeakSet

from mitmproxy import connection, http, options
from mitmproxy.connection import ConnectionState, Server
from mitmproxy.proxy import commands, events, mode_specs, server, server_hooks

from seamwitness.errors import SinkDownError
from seamwitness.faults import where
from seamwitness.log.rows import Cause
from seamwitness.runs.admission import DEFAULT_AGENT, Credentials
from seamwitness_addons.dialling import Direct, PatientReader, Tunnelled
from seamwitness_addons.internals.http2 import PacedLayer
from seamwitness_addons.internals.inlet import Inlet, Outlet
from seamwitness_addons.internals.lane import Detour
from seamwitness_addons.internals.outermost import Outermost

_MOST_OWN_BYTES = 16 << 20
_MODE = mode_specs.ProxyMode.parse("regular")
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
logger = logging.getLogger(__name__)


class Hooks:
    """Finds the addons' methods by a hook's name. Each takes the connection, then its data."""

    def __init__(self, addons: Iterable[object]) -> None:
        self._addons = list(addons)
        self._found: dict[str, list[Callable[..., Any]]] = {}

    def named(self, name: str) -> list[Callable[..., Any]]:
        if name not in self._found:
            self._found[name] = [getattr(a, name) for a in self._addons if hasattr(a, name)]
        return self._found[name]


class Connection(server.LiveConnectionHandler):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        opts: options.Options,
        hooks: Hooks,
    ) -> None:
        super().__init__(reader, writer, opts, _MODE)
        self.layer = self._outermost = Outermost(self.layer.context, self._run_hook_now)
        self.credentials: Credentials | None = None
        self.tunnel: tuple[str, int] | None = None
        self.http2: PacedLayer | None = None
        self.flows: list[http.HTTPFlow] = []
        """Those that may be running. Only HTTP/2 has several."""
        self.vetted: dict[tuple[str, int], Direct | Tunnelled] = {}
        """The only way in which a host and port may be dialled."""
        self.vetted_until = 0.0
        self.tunnelled: WeakSet[Server] = WeakSet()
        self.cause: Cause | None = None
        """Set where mitmproxy would blame the wrong side."""
        self.window: AbstractAsyncContextManager[None] = nullcontext()
        """Its agent's, which bounds how many of its exchanges the sink is asked to open at once."""
        self.faulted = False
        self.was_reset = False
        self._reader, self._writer = reader, writer
        self._hooks = hooks
        self._upstreams: dict[str, PatientReader] = {}
        self._pending_hooks = 0
        self._held_up: set[connection.Connection] = set()
        self._quiet = asyncio.Event()
        self._quiet.set()

    async def run(self) -> None:
        await self.handle_client()
        try:
            # A slow client may still be taking the end of its reply.
            async with asyncio.timeout(self.timeout_watchdog.timeout):
                await self._writer.wait_closed()
        except OSError:
            self._writer.transport.abort()
        if not (self._pending_hooks or self.transports):
            self._outermost.dissolve()
            del self.timeout_watchdog.callback

    @property
    def is_busy(self) -> bool:
        return any(flow.live for flow in self.flows)

    @property
    def holds_a_reply(self) -> bool:
        """One that is recorded, and that the client has yet to take."""
        is_unsent = not self._writer.is_closing() and self._writer.transport.get_write_buffer_size()
        return bool(is_unsent or (self.http2 and self.http2.holds_a_reply))

    @property
    def agent(self) -> str:
        """As it claims. The sink admits it under no other name."""
        return self.credentials[0] if self.credentials else DEFAULT_AGENT

    @property
    def client_has_left(self) -> bool:
        """Nothing is read during a hook, so `at_eof` would wait for TLS's last record."""
        return self.was_reset or self._writer.is_closing() or bool(vars(self._reader)["_eof"])

    def close(self) -> None:
        self._writer.close()
        self._stop_reading()

    def reset(self, cause: Cause = "sidecar") -> None:
        """An orderly close would make a body without a length look complete."""
        self.was_reset, self.cause = True, self.cause or cause
        for writer in {self._writer, *(io.writer for io in self.transports.values())}:
            if isinstance(writer, asyncio.StreamWriter):
                if not writer.is_closing():
                    with suppress(OSError):
                        sock = writer.get_extra_info("socket")
                        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                writer.transport.abort()
        self._stop_reading()

    def _stop_reading(self) -> None:
        """mitmproxy leaves it to a layer to end the connection; one that gave up never does."""
        if (io := self.transports.get(self.client)) and io.handler:
            asyncio.get_running_loop().call_soon(io.handler.cancel)

    def upstream_was_reset(self, flow: http.HTTPFlow) -> bool:
        reader = self._upstreams.get(flow.server_conn.id)
        return reader is not None and reader.was_reset

    def hook_task(self, hook: commands.StartHook) -> Coroutine[Any, Any, None]:
        self._pending_hooks += 1
        self._quiet.clear()
        return self._run_hook(hook)

    async def _run_hook(self, hook: commands.StartHook) -> None:
        try:
            await self.handle_hook(hook)
            if not self.was_reset:  # The layer that waits for this hook then never goes on.
                await self.server_event(events.HookCompleted(hook))
        finally:
            self._pending_hooks -= 1
            if not self._pending_hooks:
                self._held_up.clear()
                self._quiet.set()

    def _run_hook_now(self, hook: commands.StartHook) -> None:
        arguments = _arguments(hook)
        for method in self._hooks.named(hook.name):
            if method(self, *arguments) is not None:
                raise TypeError(f"{hook.name} cannot wait")

    async def handle_hook(self, hook: commands.StartHook) -> None:
        try:
            if isinstance(hook, server_hooks.ClientDisconnectedHook):
                await self._quiet.wait()
            arguments = _arguments(hook)
            for method in self._hooks.named(hook.name):
                if (waiting := method(self, *arguments)) is not None:
                    await waiting
        except SinkDownError:
            self.reset()
        except Exception as error:
            self._fault(error)

    async def handle_connection(self, side: connection.Connection) -> None:
        io = self.transports[side]
        assert isinstance(io.reader, Inlet)
        ways = self._take_now, self._settle, self._take
        io.reader.outlet = Outlet._make(partial(way, side) for way in ways)
        try:
            await super().handle_connection(side)
        finally:
            del io.reader.outlet

    async def _take(self, side: connection.Connection, data: bytes) -> None:
        await self.server_event(events.DataReceived(side, data))
        await self.drain_writers()

    def _take_now(self, side: connection.Connection, data: bytes) -> bool:
        """Only where `drain_writers` would not have waited."""
        if self._pending_hooks or self.was_reset or side.state is not ConnectionState.OPEN:
            return False
        for io in self.transports.values():
            if io.writer:
                transport = cast(asyncio.StreamWriter, io.writer).transport
                if transport.is_closing() or transport.get_write_buffer_size():
                    return False
        try:
            if not ((lane := self._outermost.lane) and lane.takes(side, data)):
                self._handle_now(events.DataReceived(side, data))
            elif isinstance(carried := lane.carry(data), Detour):
                self._handle_now(carried)
            elif not self._writer.is_closing():
                self.timeout_watchdog.register_activity()
                self._writer.write(carried)
        except Exception as error:
            self._fault(error)
        if self._pending_hooks:
            self._held_up.add(side)
        return True

    async def _settle(self, side: connection.Connection) -> None:
        """As if `drain_writers` had been waiting since the last bytes were taken."""
        await (self.drain_writers() if side in self._held_up else self._drain())

    def _handle_now(self, event: events.Event) -> None:
        with suppress(StopIteration):  # Its one `await` is for a lock that is free between events.
            self.server_event(event).send(None)
            raise RuntimeError("an event had to wait")

    async def drain_writers(self) -> None:
        # Called after each read. Reading on during a commit would buffer without bound.
        await self._quiet.wait()
        await self._drain()

    async def _drain(self) -> None:
        # Each side waits only for the other: a server may answer while it reads an upload.
        client = self.transports.get(self.client)
        from_client = client is not None and client.handler is asyncio.current_task()
        for io in list(self.transports.values()):
            if not (io.handler and isinstance(io.writer, asyncio.StreamWriter)):
                continue
            if not (io.writer.is_closing() or io.writer.transport.get_write_buffer_size()):
                continue
            if (io is client) != from_client or self._is_flooded(io):
                try:
                    await io.writer.drain()
                except OSError:
                    if io is client:  # A server's last bytes may still be waiting to be read.
                        io.handler.cancel()

    def _is_flooded(self, io: server.ConnectionIO) -> bool:
        """HTTP/2 answers pings itself, so a peer that never reads could fill our memory."""
        assert isinstance(io.writer, asyncio.StreamWriter)
        if self.client.alpn != b"h2" or io.writer.is_closing():
            return False
        return io.writer.transport.get_write_buffer_size() > _MOST_OWN_BYTES

    async def open_connection(self, command: commands.OpenConnection) -> None:
        upstream = command.connection
        assert upstream.address
        try:
            if upstream.address not in self.vetted:
                raise OSError(None, "no vetted address")
            reader, writer = await self.vetted[upstream.address].dial()
        except OSError as error:
            del self.transports[upstream]
            failure = error.strerror or "timed out"
            upstream.error = f"Seamwitness could not connect to the server: {failure}"
            return await self.server_event(events.OpenConnectionCompleted(command, upstream.error))
        upstream.state = ConnectionState.OPEN
        upstream.peername = writer.get_extra_info("peername")
        if isinstance(self.vetted.get(upstream.address), Tunnelled):
            self.tunnelled.add(upstream)
        if not upstream.tls:
            upstream.alpn = self.client.alpn  # HTTP/2 without TLS goes on as it came.
        self.transports[upstream] = server.ConnectionIO(asyncio.current_task(), reader, writer)
        if self.was_reset:
            return writer.transport.abort()
        self._upstreams[upstream.id] = reader
        try:
            await self.server_event(events.OpenConnectionCompleted(command, None))
            await self.handle_connection(upstream)
        finally:
            writer.transport.abort()  # A close would wait for a server that no longer reads.
            await self._quiet.wait()
            del self._upstreams[upstream.id]

    async def on_timeout(self) -> None:
        self.cause = self.cause or "timeout"
        if self.is_busy:
            self.reset()
        else:
            self.close()

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        # mitmproxy's messages quote raw bytes, which may hold credentials.
        if exc_info:
            self._fault(sys.exception() if exc_info is True else exc_info[1])

    def _fault(self, error: BaseException | None) -> None:
        logger.error("reset a connection after %s", where(error))
        self.faulted = True
        self.reset()


def _arguments(hook: commands.StartHook) -> list[object]:
    return [getattr(hook, name) for name in vars(type(hook))["__dataclass_fields__"]]
