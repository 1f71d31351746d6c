"""Addon: on shutdown, lets running exchanges finish and closes the connections between them."""

import asyncio

from mitmproxy import http

from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.tap import TAP


class Drain:
    def __init__(self) -> None:
        self.connections: set[Connection] = set()
        self._draining = False

    def responseheaders(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if self._draining and flow.response:
            flow.response.headers["Connection"] = "close"

    async def run(self, seconds: float) -> None:
        self._draining = True
        deadline = asyncio.get_running_loop().time() + seconds
        while self.connections:
            late = asyncio.get_running_loop().time() > deadline
            for conn in list(self.connections):
                if not (conn.flow and conn.flow.live) and not late:
                    conn.close()
                elif (late or _stands_open(conn)) and not conn.was_reset:
                    conn.reset()
            await asyncio.sleep(0.02)


def _stands_open(conn: Connection) -> bool:
    """An MCP client's listening stream never finishes."""
    tap = conn.flow.metadata.get(TAP) if conn.flow else None
    return tap is not None and (tap.request.row.api, tap.request.row.method) == ("mcp", "GET")
