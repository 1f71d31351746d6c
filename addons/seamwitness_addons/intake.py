"""Addon: the write-only intake. Its answers say that rows are durable, and nothing else of them."""

from urllib.parse import parse_qsl

from mitmproxy import connection, http

from seamwitness import intake
from seamwitness.errors import SinkDownError
from seamwitness.wire import stdio
from seamwitness.wire.conversation import Sender
from seamwitness_addons.book import Book, RefusedError
from seamwitness_addons.channel import Channel
from seamwitness_addons.identity import Identity
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.refuser import Refuser, ascii_host

_SENDERS: dict[str, Sender] = {"client": "client", "server": "server"}


class Intake:
    def __init__(self, book: Book, refuser: Refuser, identity: Identity) -> None:
        self._book, self._refuse, self._identity = book, refuser, identity
        self._sessions: dict[Connection, tuple[object, Channel]] = {}

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response or ascii_host(flow.request.host) != intake.HOST:
            return
        try:
            await self._serve(conn, flow)
        except RefusedError as refused:
            await self._refuse.flow(conn, flow, refused.reason)
        except SinkDownError:
            await self._refuse.flow(conn, flow, "sink_down")
        flow.response = flow.response or http.Response.make(204)
        if flow.response.status_code == 204:
            del flow.response.headers["content-length"]

    async def client_disconnected(self, conn: Connection, client: connection.Client) -> None:
        if session := self._sessions.pop(conn, None):
            await session[1].end(conn.cause or "client")

    async def _serve(self, conn: Connection, flow: http.HTTPFlow) -> None:
        request = flow.request
        path, _, fields = request.path.partition("?")
        route, query = (request.method, path), dict(reversed(parse_qsl(fields)))
        if route == ("GET", intake.STATUS_PATH):
            await self._identity.challenge(conn, flow)
        elif route == ("POST", intake.STDIO_PATH) and query.get("sender") in _SENDERS:
            channel = self._channel(conn, query.get("server", ""), query.get("session", ""))
            sender = _SENDERS[query["sender"]]
            channel.message(sender, "text", request.raw_content or b"")
            await channel.commit()
            if channel.instead is not None:
                headers = {intake.INSTEAD_HEADER: "1"}
                flow.response = http.Response.make(403, channel.instead, headers)
        elif route == ("DELETE", intake.STDIO_PATH):
            if session := self._sessions.pop(conn, None):
                await session[1].end("upstream")
        else:
            raise RefusedError("intake")

    def _channel(self, conn: Connection, server: str, session: str) -> Channel:
        whose = (conn.credentials, server, session)
        if conn not in self._sessions and all(map(intake.NAME.fullmatch, (server, session))):
            conversation = stdio.open_session(server, session)
            channel = Channel(self._book, conn, conversation, (conversation.template, ""))
            self._sessions[conn] = (whose, channel)
        if conn not in self._sessions or self._sessions[conn][0] != whose:
            raise RefusedError("intake")
        return self._sessions[conn][1]
