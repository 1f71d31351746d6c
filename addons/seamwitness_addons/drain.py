"""Addon: on shutdown, lets running exchanges finish and closes the connections between them."""

import asyncio

from mitmproxy import http

from seamwitness_addons.channel import CHANNEL
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.tap import TAP


class Drain:
    def __init__(self) -> None:
        self.connections: set[Connection] = set()
        self._draining = False

    def responseheaders(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if self._draining and flow.response and flow.response.status_code != 101:
            flow.response.headers["Connection"] = "close"

    async def run(self, seconds: float) -> None:
        self._draining = True
        deadline = asyncio.get_running_loop().time() + seconds
        while self.connections:
            late = asyncio.get_running_loop().time() > deadline
            for conn in list(self.connections):
                if conn.http2 and conn.http2.holds_a_reply and not late:
                    continue
                if not conn.is_busy and not late:
                    conn.cause = conn.cause or "sidecar"
                    conn.close()
                elif (late or all(map(_stands_open, conn.flows))) and not conn.was_reset:
                    conn.reset()
            await asyncio.sleep(0.02)


def _stands_open(flow: http.HTTPFlow) -> bool:
    """An idle WebSocket never finishes, nor does an MCP client's listening stream."""
    if channel := flow.metadata.get(CHANNEL):
        return not channel.calls
    tap = flow.metadata.get(TAP)
    return not flow.live or bool(tap and tap.request.asked and tap.request.row.method == "GET")
