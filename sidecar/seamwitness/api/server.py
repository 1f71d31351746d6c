"""The API's process: uvicorn on the supervisor's socket, and the diff job beside it."""

import asyncio
import logging
import socket
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress

from seamwitness import asgi, authority
from seamwitness.api import access, app, certificates
from seamwitness.api.common import Sidecar
from seamwitness.errors import SeamwitnessError
from seamwitness.faults import where
from seamwitness.settings import Settings


async def serve(
    settings: Settings, listener: socket.socket, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    token = access.built_in_token(settings)
    if settings.api_tls_cert:
        authority.Identity.load(settings.api_tls_cert, settings.api_tls_key)  # For its messages.
    logging.getLogger("uvicorn.error").addFilter(without_exception_text)
    sidecar = Sidecar(settings)
    server = asgi.Server(
        app.make(sidecar, token),
        interface="asgi3",
        timeout_graceful_shutdown=round(settings.drain_seconds),
        ssl_certfile=settings.api_tls_cert,
        ssl_keyfile=settings.api_tls_key,
    )
    server.config.load()
    if server.config.ssl and (cert := settings.api_tls_cert):
        renewal = certificates.keep_renewed(sidecar, server.config.ssl, cert, settings.api_tls_key)
        asyncio.create_task(renewal).add_done_callback(lambda _: stop.set())
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: stop.set())
    threading.Thread(target=sidecar.job.run, args=[sidecar.stopping], daemon=True).start()
    threading.Thread(target=_load_state, args=[sidecar], daemon=True).start()
    sidecar.carrier.start()
    if sidecar.member:
        sidecar.member.start(sidecar.stopping)
    ready()
    await stop.wait()
    sidecar.stopping.set()
    server.should_exit = True
    if sidecar.member:
        await asyncio.to_thread(sidecar.member.outlast_exchanges)
    await serving
    if settings.role == "api":  # Otherwise the supervisor does it, once the sink has stopped.
        await asyncio.to_thread(sidecar.carrier.finish)
        if sidecar.member:
            await asyncio.to_thread(sidecar.member.finish, 2)


def _load_state(sidecar: Sidecar) -> None:
    """So that the first page need not. Whoever asks next meets any error again."""
    with suppress(SeamwitnessError, OSError, sqlite3.Error):
        sidecar.state()


def without_exception_text(record: logging.LogRecord) -> bool:
    if record.exc_info:
        record.msg, record.args = "a request failed with %s", (where(record.exc_info[1]),)
        record.exc_info = None
    return True
