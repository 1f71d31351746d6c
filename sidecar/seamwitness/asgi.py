"""uvicorn, as the API, the hub, `mcp host` and `witness` run it."""

import socket
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import uvicorn

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import authority


def listen(host: str, port: int, prefix: str = "") -> socket.socket:
    """For a command's --host and --port, whose names may have a prefix."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        problem = f"cannot listen on {authority(host, port)}: {error.strerror}"
        raise SeamwitnessError(
            f"{problem}; give another --{prefix}host or --{prefix}port"
        ) from None
    # asyncio sets this only on sockets that it made, and each answer would wait for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Serves HTTP alone, keeps no access log, and believes no forwarding header."""

    def __init__(self, app: Callable[..., Any], **options: Any) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            **options,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """The process has its own handler. uvicorn's would wait for streams that never end."""
        yield
