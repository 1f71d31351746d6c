"""Serves the provider over TLS, under a CA of the demo's own, and the MCP server beside it."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette

from seamwitness import authority, layout

PROVIDER_HOSTS = ("api.anthropic.com", "api.openai.com")


def make_certificates(folder: Path) -> Path:
    """Gives the CA's certificate. The CA is kept, since a running proxy may trust it."""
    layout.secret(folder / "ca-with-key.pem", lambda: authority.new_ca().pem())
    ca = authority.load_ca(folder / "ca-with-key.pem")
    (folder / "provider.pem").unlink(missing_ok=True)
    layout.secret(folder / "provider.pem", authority.issue(ca, *PROVIDER_HOSTS).pem)
    layout.publish(folder / "ca.pem", ca.public_pem())
    return folder / "ca.pem"


@contextmanager
def serving(folder: Path, provider_at: socket.socket, mcp_at: socket.socket) -> Iterator[None]:
    # Imported late, so that the sidecar can be starting meanwhile.
    from seamwitness.demo import database, provider

    with (
        in_thread(provider.app(), provider_at, folder / "provider.pem"),
        in_thread(database.app(mcp_at.getsockname()[0]), mcp_at),
    ):
        yield


@contextmanager
def in_thread(app: Starlette, listener: socket.socket, tls: Path | None = None) -> Iterator[None]:
    config = uvicorn.Config(
        app, ssl_certfile=tls, ws="none", log_config=None, workers=1, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
