"""Addon: lets through only what can be recorded, which is HTTP and WebSocket."""

import re
from contextlib import suppress
from functools import lru_cache

from mitmproxy import http
from mitmproxy.net.http import url
from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.layers.http import HTTPMode

from seamwitness.wire import MAX_REQUEST_BYTES
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.http2 import PacedLayer
from seamwitness_addons.internals.outermost import JoiningLayer
from seamwitness_addons.refuser import Refuser, ascii_host
from seamwitness_addons.sockets import is_handshake

_LONGEST_AUTHORITY = 1024
_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI * HTTP/2.0"
_LINE_BREAK = re.compile(rb"[\r\n\0]")
_START_OF_A_METHOD = re.compile(rb"[\r\n]*[A-Za-z_-]{0,24}( |\Z)")


class Protocols:
    def __init__(self, refuser: Refuser, tls_on_port: bool, http2: bool) -> None:
        self._refuse = refuser
        self._tls_on_port = tls_on_port
        self._http2 = http2

    async def next_layer(self, conn: Connection, choice: layer.NextLayer) -> None:
        context, data = choice.context, choice.data_client()
        decrypted = isinstance(context.layers[-1], layers.ClientTLSLayer)
        starts_tls = data.startswith(_TLS_HANDSHAKE) and not decrypted
        if not (conn.tunnel or decrypted) and starts_tls != self._tls_on_port:
            await self._hang_up(conn, "proxy_tls")
        elif starts_tls:
            context.server.tls = bool(conn.tunnel)  # Each upstream connection has its own layer.
            choice.layer = layers.ClientTLSLayer(context)
        elif self._http2 and conn.tunnel and data.startswith(_HTTP2_PREFACE):
            choice.layer = conn.http2 = PacedLayer(context)
        elif context.client.alpn == b"h2":
            # With so few bytes that they may yet be the preface, mitmproxy asks again.
            if not _HTTP2_PREFACE.startswith(data):
                await self._hang_up(conn, "not_http")
        elif _START_OF_A_METHOD.match(data):
            mode = HTTPMode.transparent if conn.tunnel else HTTPMode.regular
            choice.layer = (JoiningLayer if decrypted else layers.HttpLayer)(context, mode)
        else:
            await self._hang_up(conn, "not_http")

    async def unreadable_request(self, conn: Connection, reason: str) -> None:
        await self._refuse.connection(conn, reason)
        conn.close()

    async def large_request(self, conn: Connection, flow: http.HTTPFlow, size: int) -> None:
        if size > MAX_REQUEST_BYTES and not flow.response:
            await self._refuse.flow(conn, flow, "too_large")

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        request = flow.request
        if request.headers.get("upgrade", "").lower() == "h2c":
            # Only an offer, which a server is free to ignore.
            for name in ("upgrade", "connection", "http2-settings"):
                request.headers.pop(name, None)
        if not (request.is_http11 or request.is_http10 or conn.client.alpn == b"h2"):
            await self._refuse.flow(conn, flow, "http2")
        elif not request.host or any(
            _LINE_BREAK.search(value) for _, value in request.headers.fields
        ):
            # A lenient server would read on from there as another header, and another request.
            await self._refuse.flow(conn, flow, "malformed")
        elif "upgrade" in request.headers and not is_handshake(request):
            await self._refuse.flow(conn, flow, "upgrade")
        elif other_name := _other_name(request):
            await self._refuse.flow(conn, flow, "name_mismatch", other_name)

    async def _hang_up(self, conn: Connection, reason: str) -> None:
        await self._refuse.connection(conn, reason)
        conn.reset()


def _other_name(request: http.Request) -> str | None:
    """A front end routes by these, so a row that named only the dialled host would mislead."""
    dialled = ascii_host(request.host)
    for name in filter(None, (*request.headers.get_all("host"), request.authority)):
        if (host := _host_in(name[:_LONGEST_AUTHORITY])) != dialled:
            return host
    return None


@lru_cache(256)
def _host_in(authority: str) -> str:
    with suppress(ValueError):
        if len(authority) < _LONGEST_AUTHORITY:
            return ascii_host(url.parse_authority(authority, check=True)[0])
    return "(malformed)"
