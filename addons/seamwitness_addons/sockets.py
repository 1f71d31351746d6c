"""Addon: WebSocket. The handshake's exchange stays open for as long as the socket does."""

from mitmproxy import connection, http

from seamwitness.log import rows
from seamwitness.wire.sockets import open_socket
from seamwitness_addons.book import Book, RefusedError
from seamwitness_addons.channel import CHANNEL, Channel
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.frames import DEFLATE
from seamwitness_addons.refuser import Refuser
from seamwitness_addons.router import Router
from seamwitness_addons.tap import TAP, Tap


def is_handshake(request: http.Request) -> bool:
    return (
        request.is_http11
        and request.method == "GET"
        and request.headers.get("upgrade", "").lower() == "websocket"
        and request.headers.get("sec-websocket-version") == "13"
    )


class Sockets:
    def __init__(self, book: Book, refuser: Refuser, router: Router) -> None:
        self._book, self._refuse, self._router = book, refuser, router

    def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        # Any other extension could change what the frames mean.
        if offers := flow.request.headers.pop("sec-websocket-extensions", None):
            known = [o.strip() for o in offers.split(",") if o.split(";")[0].strip() == DEFLATE]
            if known:
                flow.request.headers["Sec-WebSocket-Extensions"] = ", ".join(known)

    def response(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.websocket and is_handshake(flow.request):
            tap: Tap = flow.metadata[TAP]
            conversation = open_socket(tap.request, flow.request.path)
            peer = self._router.peer(conn, flow)
            place = tap.request.row, flow.request.path
            flow.metadata[CHANNEL] = Channel(self._book, conn, conversation, place, tap, peer)

    async def socket_messages(self, conn: Connection, flow: http.HTTPFlow) -> None:
        try:
            await flow.metadata[CHANNEL].commit()
        except RefusedError as refused:
            await self._refuse.flow_alone(conn, flow, refused.reason)
            conn.reset()

    async def socket_end(
        self, conn: Connection, flow: http.HTTPFlow, cause: rows.Cause, refusal: str | None
    ) -> None:
        channel: Channel = flow.metadata[CHANNEL]
        if not channel.ended:
            await channel.end(conn.cause or cause)
            orderly = flow.websocket and flow.websocket.closed_by_client is not None
            peer = self._router.peer(conn, flow)
            await flow.metadata[TAP].end(None if orderly else conn.cause or cause, peer)
        if refusal:
            await self._refuse.flow_alone(conn, flow, refusal)

    async def client_disconnected(self, conn: Connection, client: connection.Client) -> None:
        for flow in conn.flows:
            if CHANNEL in flow.metadata:
                await self.socket_end(conn, flow, "client", None)
