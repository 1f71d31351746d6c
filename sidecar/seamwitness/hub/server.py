"""A hub's process."""

import asyncio
import logging
import signal
import socket
import threading
import time

from starlette.types import ASGIApp

from seamwitness import asgi, authority
from seamwitness.api import access as of_a_sidecar
from seamwitness.api import app as api
from seamwitness.api.server import without_exception_text
from seamwitness.hosts import authority as address_of
from seamwitness.hub import access, alarms, lists, metrics, pages, reading, routes
from seamwitness.hub.database import DatabaseDownError
from seamwitness.hub.state import Hub

logger = logging.getLogger(__name__)


def make(hub: Hub) -> ASGIApp:
    routers = [routes.router, metrics.router, lists.router, reading.router]
    app = api.assemble(
        "Seamwitness hub", routers, access.role_needed, routes.probes, routes.SHAPES, lists.SHAPES
    )
    app.state.hub = hub
    return of_a_sidecar.Guard(app, pages.make(hub), hub.gate.let_in, api.problem)


async def serve(hub: Hub, listener: socket.socket) -> None:
    settings = hub.settings
    if settings.api_tls_cert:
        authority.Identity.load(settings.api_tls_cert, settings.api_tls_key)  # For its messages.
    logging.getLogger("uvicorn.error").addFilter(without_exception_text)
    server = asgi.Server(
        make(hub),
        interface="asgi3",
        timeout_keep_alive=75,  # Longer than a load balancer's, and than between heartbeats.
        timeout_graceful_shutdown=5,
        ssl_certfile=settings.api_tls_cert,
        ssl_keyfile=settings.api_tls_key,
    )

    def stop() -> None:
        hub.stopping.set()
        server.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    threading.Thread(target=_listen_for_silence, args=[hub], daemon=True).start()
    scheme = "https" if settings.api_tls_cert else "http"
    url = f"{scheme}://{address_of(*listener.getsockname()[:2])}"
    logger.info("ready at %s; pages at %s/review", url, url)
    await server.serve([listener])


def _listen_for_silence(hub: Hub) -> None:
    """Only once this copy has itself listened for that long: its own outage is no silence."""
    seconds, since = hub.settings.hub_silent_seconds, time.monotonic()
    step, last = min(seconds / 4, 5), since
    while not hub.stopping.wait(step):
        try:
            with hub.database.connection() as db:
                if (now := time.monotonic()) > last + step + 2:  # It or its database stood still.
                    since = now
                if now > since + seconds:
                    alarms.sound_for_silence(db, seconds)
        except DatabaseDownError:
            since = time.monotonic()
        last = time.monotonic()
