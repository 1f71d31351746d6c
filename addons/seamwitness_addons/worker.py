"""One proxy process: mitmproxy's core with the addons, on a socket that it shares with others."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from mitmproxy import master, options
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig

from seamwitness.destinations import Destinations
from seamwitness.errors import SinkDownError
from seamwitness.prices import Prices
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.trust import Trust
from seamwitness_addons.bodies import Bodies
from seamwitness_addons.book import Book
from seamwitness_addons.certificates import Certificates
from seamwitness_addons.collecting import keep_collecting
from seamwitness_addons.drain import Drain
from seamwitness_addons.fairness import Fairness
from seamwitness_addons.handover import Handover
from seamwitness_addons.identity import Identity
from seamwitness_addons.intake import Intake
from seamwitness_addons.internals import patches
from seamwitness_addons.internals.connection import Connection, Hooks
from seamwitness_addons.internals.inlet import Inlet
from seamwitness_addons.link import Link
from seamwitness_addons.opening import Opener
from seamwitness_addons.protocols import Protocols
from seamwitness_addons.recorder import Recorder
from seamwitness_addons.refuser import Refuser
from seamwitness_addons.router import Router
from seamwitness_addons.sockets import Sockets
from seamwitness_addons.tls import Tls


def embed(settings: Settings, trust: Trust) -> tuple[options.Options, TlsConfig]:
    """No option of mitmproxy's is the operator's to set: several would let bytes pass unseen."""
    opts, stock_tls = options.Options(), TlsConfig()
    # Registered for their options alone. Were they added, they would bind a port and make a CA.
    addons = master.Master(opts).addons
    for addon in (Proxyserver(), stock_tls):
        addons.register(addon)
    opts.update(
        connection_strategy="lazy",
        rawtcp=False,
        websocket=True,
        http2=settings.http2,
        http2_ping_keepalive=0,
        http3=False,
        tcp_timeout=max(1, round(settings.silent_seconds)),
        ssl_insecure=False,
        ssl_verify_upstream_trusted_ca=str(trust.upstream_roots),
    )
    patches.install()
    return opts, stock_tls


async def serve(
    settings: Settings, listener: socket.socket, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    trust = Trust(settings)
    opts, stock_tls = embed(settings, trust)
    link = Link(settings)
    bodies = Bodies(link, settings.body_size) if settings.keep_bodies else None
    refuser, drain, book = Refuser(link), Drain(), Book(link, Prices.load(settings.prices), bodies)
    identity, router = Identity(link, refuser), Router(Destinations(settings), trust.upstream_roots)
    certificates, fairness = Certificates(trust, link), Fairness(refuser)
    hooks = Hooks(
        [
            identity,
            Protocols(refuser, tls_on_port=trust.proxy_port() is not None, http2=settings.http2),
            fairness,
            Tls(refuser, stock_tls, trust, settings.http2),
            Handover(settings.folder.received, refuser, link),
            Intake(book, refuser, identity),
            certificates,
            Sockets(book, refuser, router),
            Recorder(Opener(book, fairness), refuser, router),
            drain,
        ]
    )

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not writer.get_extra_info("peername"):  # It hung up while waiting to be accepted.
            return writer.close()
        conn = Connection(reader, writer, opts, hooks)
        drain.connections.add(conn)
        try:
            await conn.run()
        finally:
            drain.connections.remove(conn)

    linking = asyncio.create_task(link.keep_connected())
    collecting = asyncio.create_task(keep_collecting())
    with suppress(TimeoutError):  # Without a sink it serves all the same, with 503.
        await asyncio.wait_for(link.up.wait(), settings.commit_seconds)
    await certificates.check()
    checking = asyncio.create_task(certificates.keep_checking())
    server = await asyncio.get_running_loop().create_server(
        lambda: asyncio.StreamReaderProtocol(Inlet(), accept),
        sock=listener,
        backlog=socket.SOMAXCONN,
    )
    ready()
    await stop.wait()
    server.close()
    checking.cancel()
    await drain.run(settings.drain_seconds)
    with suppress(SinkDownError):
        await link.ask(m.Goodbye())
    linking.cancel()
    collecting.cancel()
