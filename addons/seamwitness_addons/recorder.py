"""Addon: the rows of an exchange. Each hook returns only once its rows are durable.

If one raises instead, the connection is reset and whatever waited for the hook is never sent.
"""

import asyncio
from collections.abc import Callable

from mitmproxy import connection, http
from mitmproxy.net.http import http1

from seamwitness.log import rows
from seamwitness_addons.channel import CHANNEL
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.stream import CAUSE
from seamwitness_addons.opening import Opener, headers_of
from seamwitness_addons.refuser import Refuser
from seamwitness_addons.router import Router
from seamwitness_addons.tap import TAP, Tap


class Recorder:
    def __init__(self, opener: Opener, refuser: Refuser, router: Router) -> None:
        self._opener = opener
        self._refuse = refuser
        self._router = router

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response:
            return
        route = self._router.route(flow)
        reason = self._router.rules.refuse_name(route) or await self._opener.open(conn, flow, route)
        if reason:
            await self._refuse.flow(conn, flow, reason)
        # A DNS lookup leaves the machine too, so it follows the row.
        elif TAP in flow.metadata and (failure := await self._router.vet(conn, flow, route)):
            flow.response = failure
            cause: rows.Cause = "destination" if failure.status_code == 403 else "connect"
            await self._end(conn, flow, cause, failure.status_code)

    async def request_chunk(self, conn: Connection, flow: http.HTTPFlow, data: bytes) -> None:
        await flow.metadata[TAP].record_more_of_request(data)

    def responseheaders(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if (tap := _live_tap(flow)) and (response := flow.response):
            length = http1.expected_http_body_size(flow.request, response)
            if response.is_http2 and length == -1:
                length = None  # Its frames say where it ends, as chunks do.
            tap.begin(response.status_code, headers_of(response), length)
            response.stream = True

    async def response_chunk(
        self, conn: Connection, flow: http.HTTPFlow, body_has_ended: Callable[[], bool]
    ) -> None:
        # If the end came in the same read, `response` records both in one commit.
        if not body_has_ended():
            await flow.metadata[TAP].record_so_far(self._router.peer(conn, flow))

    async def response(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if (tap := _live_tap(flow)) and CHANNEL not in flow.metadata:
            # mitmproxy takes a reset for the end of a body that has no length.
            cut = tap.length == -1 and conn.upstream_was_reset(flow)
            if not await self._end(conn, flow, "upstream" if cut else None) and cut:
                conn.reset()

    async def error(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if _live_tap(flow):
            await self._end(conn, flow, conn.cause or flow.metadata.get(CAUSE, "client"))
        elif TAP not in flow.metadata and not flow.response:
            await self._refuse.connection(conn, "malformed")

    async def client_disconnected(self, conn: Connection, client: connection.Client) -> None:
        if running := [flow for flow in conn.flows if _live_tap(flow)]:
            ends = (self._end(conn, flow, conn.cause or "client") for flow in running)
            await asyncio.gather(*ends, return_exceptions=True)
        elif conn.faulted:
            await self._refuse.connection(conn, "fault")

    async def _end(
        self,
        conn: Connection,
        flow: http.HTTPFlow,
        cause: rows.Cause | None,
        status: int | None = None,
    ) -> bool:
        tap: Tap = flow.metadata[TAP]
        return await tap.end(cause, self._router.peer(conn, flow), status)


def _live_tap(flow: http.HTTPFlow) -> Tap | None:
    tap: Tap | None = flow.metadata.get(TAP)
    return tap if tap and not tap.ended else None
