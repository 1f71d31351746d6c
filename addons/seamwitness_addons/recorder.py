"""Addon: the rows of an exchange. Each hook returns only once its rows are durable.

If one raises instead, the connection is reset and whatever waited for the hook is never sent.
"""

import asyncio
from collections.abc import Callable

from mitmproxy import connection, http
from mitmproxy.net.http import http1

from seamwitness import wire
from seamwitness.destinations import Route
from seamwitness.errors import TooLargeError
from seamwitness.log import rows
from seamwitness.wire import grpc
from seamwitness_addons.base_url import BASE_URL
from seamwitness_addons.book import Book, GuardError, RefusedError
from seamwitness_addons.channel import CHANNEL
from seamwitness_addons.fairness import Fairness
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.stream import CAUSE
from seamwitness_addons.refuser import Refuser, as_response
from seamwitness_addons.router import Router
from seamwitness_addons.tap import TAP, Tap


class Recorder:
    def __init__(self, book: Book, refuser: Refuser, router: Router, fairness: Fairness) -> None:
        self._book = book
        self._refuse = refuser
        self._router = router
        self._fairness = fairness

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response:
            return
        route = self._router.route(flow)
        if reason := self._router.rules.refuse_name(route) or await self._open(conn, flow, route):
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
            tap.begin(response.status_code, _headers(response), length)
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

    async def _open(self, conn: Connection, flow: http.HTTPFlow, route: Route) -> str | None:
        """Commit the request's rows, or give the reason to refuse it, or answer for a guard."""
        request, streamed = flow.request, bool(flow.request.stream)
        body = request.raw_content or b""
        try:
            async with self._fairness.turn(conn):
                facts = wire.read_request(
                    request.method,
                    request.scheme,
                    route.host,
                    route.port,
                    request.path,
                    _headers(request),
                    body,
                )
                grpc.mark(facts, request.headers.get("content-type", ""), request.path, streamed)
                facts.row.connect_to, facts.row.base_url = (
                    route.connect_to,
                    BASE_URL in flow.metadata,
                )
                plan = self._book.warden.plan(conn.agent, request, facts, _headers)
            exchange, run = await self._book.open(conn, facts.entries, intent=plan.intent)
        except TooLargeError:
            return "too_large"
        except GuardError as refused:
            flow.response = as_response(plan.refusal(refused.text), request.method)
            return None
        except RefusedError as refused:
            return refused.reason
        tap = flow.metadata[TAP] = Tap(self._book, exchange, run, facts, body if streamed else b"")
        tap.plan, facts.entries = plan, facts.entries[:1]  # A history's results are many.
        plan.insert_keys(request, facts)
        if self._book.bodies:
            await tap.keep_request(self._book.bodies, _headers(request), body)
        return None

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


def _headers(message: http.Message) -> list[tuple[str, str]]:
    fields = message.headers.fields
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in fields]
