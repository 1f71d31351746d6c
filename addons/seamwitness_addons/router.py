"""Applies the destination rules to a flow, and describes the server that it reached."""

import asyncio
import socket
import time
from ipaddress import ip_address
from weakref import WeakKeyDictionary

from mitmproxy import connection, http

from seamwitness.destinations import Destinations, Route
from seamwitness.hosts import authority, literal
from seamwitness.log.rows import Peer
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.refuser import answer, ascii_host, refusal_answer

_VETTED_SECONDS = 60


class Router:
    def __init__(self, rules: Destinations) -> None:
        self.rules = rules
        self._peers: WeakKeyDictionary[connection.Server, Peer] = WeakKeyDictionary()

    def route(self, flow: http.HTTPFlow) -> Route:
        return self.rules.route(ascii_host(flow.request.host), flow.request.port)

    async def vet(
        self, conn: Connection, flow: http.HTTPFlow, route: Route
    ) -> http.Response | None:
        """Leave the addresses that may be dialled with the connection, or give the refusal."""
        asked = (flow.request.host, flow.request.port)
        if asked in conn.vetted and time.monotonic() < conn.vetted_until:
            return None
        try:
            addresses = await _resolve(route)
        except (OSError, UnicodeError):
            return answer(502, "unknown_host", "the destination's name could not be resolved")
        reasons = {a: self.rules.refuse_address(route, ip_address(a)) for a in addresses}
        admitted = [(a, route.dial_port) for a, reason in reasons.items() if not reason]
        if not admitted:
            return refusal_answer(min(filter(None, reasons.values())))
        conn.vetted, conn.vetted_until = {asked: admitted}, time.monotonic() + _VETTED_SECONDS
        return None

    def peer(self, flow: http.HTTPFlow) -> Peer | None:
        """None until the flow has a verified connection."""
        server = flow.server_conn
        if not server.peername:
            return None
        if server not in self._peers:
            self._peers[server] = self._describe(flow, *server.peername[:2])
        return self._peers[server]

    def _describe(self, flow: http.HTTPFlow, address: str, port: int) -> Peer:
        server = flow.server_conn
        return Peer(
            address=authority(address, port),
            server_name=server.sni if server.tls_established else None,
            certificate_sha256=next((c.fingerprint().hex() for c in server.certificate_list), None),
            named=self.rules.is_named(self.route(flow), ip_address(address)),
        )


async def _resolve(route: Route) -> list[str]:
    if literal(route.dial_host):
        return [route.dial_host]
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(route.dial_host, route.dial_port, type=socket.SOCK_STREAM)
    return [str(info[4][0]) for info in found]
