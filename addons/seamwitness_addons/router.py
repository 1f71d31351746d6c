"""Applies the destination rules to a flow, and describes the server that it reached."""

import asyncio
import socket
import ssl
import time
from ipaddress import ip_address
from pathlib import Path
from weakref import WeakKeyDictionary

from mitmproxy import connection, http

from seamwitness.destinations import Destinations, Route
from seamwitness.hosts import authority, literal
from seamwitness.log.rows import Peer
from seamwitness_addons.dialling import Direct, Tunnelled
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.refuser import answer, ascii_host, refusal_answer

_VETTED_SECONDS = 60
_LOOKUP_SECONDS = 3


class Router:
    def __init__(self, rules: Destinations, roots: Path) -> None:
        self.rules = rules
        self._peers: WeakKeyDictionary[connection.Server, Peer] = WeakKeyDictionary()
        secure = rules.proxy and rules.proxy.tls
        self._proxy_tls = ssl.create_default_context(cafile=roots) if secure else None

    def route(self, flow: http.HTTPFlow) -> Route:
        return self.rules.route(ascii_host(flow.request.host), flow.request.port)

    async def vet(
        self, conn: Connection, flow: http.HTTPFlow, route: Route
    ) -> http.Response | None:
        """Leave the addresses that may be dialled with the connection, or give the refusal."""
        asked = (flow.request.host, flow.request.port)
        if asked in conn.vetted and time.monotonic() < conn.vetted_until:
            return None
        way = await self._way(route)
        if isinstance(way, http.Response):
            return way
        conn.vetted, conn.vetted_until = {asked: way}, time.monotonic() + _VETTED_SECONDS
        return None

    def peer(self, conn: Connection, flow: http.HTTPFlow) -> Peer | None:
        """None until the flow has a verified connection."""
        server = flow.server_conn
        if not server.peername:
            return None
        if server not in self._peers:
            self._peers[server] = self._describe(flow, server in conn.tunnelled)
        return self._peers[server]

    async def _way(self, route: Route) -> Direct | Tunnelled | http.Response:
        proxy = self.rules.proxy_for(route)
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS if proxy else None):
                addresses = await _resolve(route)
        except (OSError, UnicodeError):
            if not proxy:
                return answer(502, "unknown_host", "the destination's name could not be resolved")
            addresses = []  # In many companies, only the proxy can look up public names.
        reasons = {a: self.rules.refuse_address(route, ip_address(a)) for a in addresses}
        admitted = [a for a, reason in reasons.items() if not reason]
        refusals = [reason for reason in reasons.values() if reason]
        if proxy and not any(self.rules.is_inside(route, ip_address(a)) for a in admitted):
            # It chooses among the addresses, so all of them must be admitted.
            if refusal := min(refusals, default=None) or self.rules.refuse_for_proxy(route):
                return refusal_answer(refusal)
            return Tunnelled(proxy, self._proxy_tls, authority(route.dial_host, route.dial_port))
        return Direct(admitted, route.dial_port) if admitted else refusal_answer(min(refusals))

    def _describe(self, flow: http.HTTPFlow, is_proxy: bool) -> Peer:
        server = flow.server_conn
        assert server.peername
        address, port = server.peername[:2]
        return Peer(
            address=authority(address, port),
            server_name=server.sni if server.tls_established else None,
            certificate_sha256=next((c.fingerprint().hex() for c in server.certificate_list), None),
            named=self.rules.is_named(self.route(flow), None if is_proxy else ip_address(address)),
            is_proxy=is_proxy,
        )


async def _resolve(route: Route) -> list[str]:
    if literal(route.dial_host):
        return [route.dial_host]
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(route.dial_host, route.dial_port, type=socket.SOCK_STREAM)
    return [str(info[4][0]) for info in found]
