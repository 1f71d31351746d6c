"""The host's own process: its socket, its signals and its shutdown."""

import asyncio
import logging
import shutil
import signal
import socket

from seamwitness import asgi
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import authority
from seamwitness.observers.hosting.endpoint import PATH, Endpoint, Options

DRAIN_SECONDS = 4
"""With the two graces of a server that will not end, under the 10 s that Docker allows."""
logger = logging.getLogger(__name__)


def run(options: Options, host: str, port: int) -> None:
    if not shutil.which(options.command[0]):
        raise SeamwitnessError(f"{options.command[0]}: no such command")
    listener = asgi.listen(host, port)
    asyncio.run(_serve(Endpoint(options), listener))


async def _serve(endpoint: Endpoint, listener: socket.socket) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    server = asgi.Server(
        endpoint.app,
        timeout_keep_alive=600,  # Closing first would race with a request, which is then lost.
        timeout_graceful_shutdown=1,
    )
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: stop.set())
    logger.info("ready at http://%s%s", authority(*listener.getsockname()[:2]), PATH)
    await stop.wait()
    await endpoint.close(DRAIN_SECONDS)
    server.should_exit = True
    await serving
