"""Carries the sandbox's connections to the proxy."""

import asyncio
import socket
import ssl
import struct
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from seamwitness.hosts import UpstreamProxy

_AT_ONCE = struct.pack("ii", 1, 0)


@contextmanager
def relaying(listener: socket.socket, proxy: UpstreamProxy) -> Iterator[None]:
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    # The terminal is the agent's.
    loop.set_exception_handler(lambda *_: None)

    def work() -> None:
        asyncio.run(_serve(listener, proxy, stop), loop_factory=lambda: loop)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


async def _serve(listener: socket.socket, proxy: UpstreamProxy, stop: asyncio.Event) -> None:
    tls = ssl.create_default_context() if proxy.tls else None

    async def carry(from_agent: asyncio.StreamReader, to_agent: asyncio.StreamWriter) -> None:
        with closing(to_agent), suppress(OSError):
            from_proxy, to_proxy = await asyncio.open_connection(proxy.host, proxy.port, ssl=tls)
            with closing(to_proxy):
                await asyncio.gather(_copy(from_agent, to_proxy), _copy(from_proxy, to_agent))

    with closing(await asyncio.start_server(carry, sock=listener, backlog=socket.SOMAXCONN)):
        await stop.wait()


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            target.write(data)
            await target.drain()
    except OSError:
        # The proxy resets what it cannot record, and that must not look like an orderly end.
        if (sock := target.get_extra_info("socket")).fileno() >= 0:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _AT_ONCE)
        target.transport.abort()
        raise
    if target.can_write_eof():
        target.write_eof()
    else:
        target.close()
