"""Addon: TLS towards the agent with the proxy's CA, and towards servers, always verified."""

import time
from functools import lru_cache

from mitmproxy import http, tls
from mitmproxy.addons.tlsconfig import TlsConfig
from OpenSSL import SSL

from seamwitness import authority
from seamwitness.ca_rotation import Signing
from seamwitness.hosts import DEFAULT_PORTS
from seamwitness.trust import Trust
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.stream import CAUSE
from seamwitness_addons.refuser import Refuser, ascii_host
from seamwitness_addons.tap import TAP

_HTTP1, _HTTP2 = b"http/1.1", b"h2"
_DAY = 86400


class _Leaves:
    """Those of one CA. A connection keeps the one that it began with."""

    def __init__(self, signing: Signing, http2: bool) -> None:
        self.signing = signing
        self._end = authority.ends(signing.signer.chain).timestamp()
        self._may_sign_for = lru_cache(512)(signing.may_sign_for)
        self._context = lru_cache(512)(lambda host, day: _context(signing.leaf(host), http2))

    def refusal(self, host: str) -> str | None:
        if time.time() >= self._end:
            return "ca_expired"
        return None if self._may_sign_for(host) else "ca_constraints"

    def context(self, host: str) -> SSL.Context:
        # Keyed by the day too, so that a worker that runs for months serves no expired leaf.
        return self._context(host, time.time() // _DAY)


class Tls:
    def __init__(self, refuser: Refuser, stock: TlsConfig, trust: Trust, http2: bool) -> None:
        self._refuse = refuser
        self._stock = stock
        self._trust = trust
        self._http2 = http2
        self._leaves = _Leaves(trust.signing(), http2)
        self._port: tuple[authority.Identity, SSL.Context] | None = None

    async def http_connect(self, conn: Connection, flow: http.HTTPFlow) -> None:
        """Only here can a client be told why. On another port, the tunnel may be for plain HTTP."""
        if flow.response or not conn.tunnel or conn.tunnel[1] != DEFAULT_PORTS["https"]:
            return
        if reason := self._current_leaves().refusal(conn.tunnel[0]):
            conn.tunnel = None
            await self._refuse.flow(conn, flow, reason)

    async def tls_clienthello(self, conn: Connection, data: tls.ClientHelloData) -> None:
        name, offers = data.client_hello.sni, data.client_hello.alpn_protocols
        if conn.tunnel and name and ascii_host(name) != conn.tunnel[0]:
            await self._refuse.connection(conn, "name_mismatch", name)
            conn.reset()
        elif _HTTP2 in offers and _HTTP1 not in offers and not (self._http2 and conn.tunnel):
            # Such a client finishes the handshake and then leaves, with no word of why.
            await self._refuse.connection(conn, "http2")
            conn.reset()
        elif conn.tunnel and (reason := self._current_leaves().refusal(conn.tunnel[0])):
            await self._refuse.connection(conn, reason)
            conn.reset()

    def tls_start_client(self, conn: Connection, data: tls.TlsData) -> None:
        context = self._leaves.context(conn.tunnel[0]) if conn.tunnel else self._port_context()
        data.ssl_conn = SSL.Connection(context)
        data.ssl_conn.set_accept_state()

    def tls_start_server(self, conn: Connection, data: tls.TlsData) -> None:
        assert data.conn.sni
        data.conn.sni = ascii_host(data.conn.sni)
        data.conn.alpn_offers = [conn.client.alpn or _HTTP1]
        self._stock.tls_start_server(data)

    async def tls_failed_client(self, conn: Connection, data: tls.TlsData) -> None:
        await self._refuse.connection(conn, "client_tls")

    def tls_failed_server(self, conn: Connection, data: tls.TlsData) -> None:
        for flow in conn.flows:
            if (tap := flow.metadata.get(TAP)) and not tap.sent:
                flow.metadata[CAUSE] = "tls"

    def _current_leaves(self) -> _Leaves:
        if (signing := self._trust.signing()) is not self._leaves.signing:
            self._leaves = _Leaves(signing, self._http2)
        return self._leaves

    def _port_context(self) -> SSL.Context:
        identity = self._trust.proxy_port()
        assert identity
        if not self._port or self._port[0] is not identity:
            self._port = identity, _context(identity, http2=False)
        return self._port[1]


def _context(identity: authority.Identity, http2: bool) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_options(SSL.OP_NO_RENEGOTIATION)
    context.use_certificate(identity.chain[0])
    context.use_privatekey(identity.key)
    for issuer in identity.chain[1:]:
        context.add_extra_chain_cert(issuer)
    # A client that can do without HTTP/2 does: there, one connection's trouble is every call's.
    ours = [_HTTP1, _HTTP2] if http2 else [_HTTP1]
    context.set_alpn_select_callback(
        lambda _, offers: next((p for p in ours if p in offers), SSL.NO_OVERLAPPING_PROTOCOLS)
    )
    return context
