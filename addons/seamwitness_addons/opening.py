"""Reads a request and commits its rows, before any of it leaves."""

from dataclasses import replace
from functools import partial

from mitmproxy import http

from seamwitness import wire
from seamwitness.destinations import Route
from seamwitness.errors import TooLargeError
from seamwitness.runs.admission import Credentials
from seamwitness.sink.messages import OTHER_RUN
from seamwitness.wire import grpc, histories
from seamwitness.wire.histories import Beginning, Reading
from seamwitness_addons.base_url import BASE_URL
from seamwitness_addons.book import Book, GuardError, RefusedError
from seamwitness_addons.fairness import Fairness
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.internals.http1 import STEP_BYTES
from seamwitness_addons.refuser import as_response
from seamwitness_addons.tap import TAP, Headers, Tap

_AGENTS, _CONVERSATIONS = 64, 64


class Opener:
    def __init__(self, book: Book, fairness: Fairness) -> None:
        self._book, self._fairness = book, fairness
        self._known: dict[Credentials | None, tuple[Beginning, ...]] = {}
        """Newest last. By token, so that timing tells no agent what another has sent."""

    async def open(self, conn: Connection, flow: http.HTTPFlow, route: Route) -> str | None:
        """Gives the reason to refuse it, if there is one. A guard's answer is left in the flow."""
        try:
            await self._open(conn, flow, route)
        except TooLargeError:
            return "too_large"
        except RefusedError as refused:
            if refused.reason != OTHER_RUN:
                return refused.reason
            self._known.pop(conn.credentials, None)
            return await self.open(conn, flow, route)
        return None

    async def _open(self, conn: Connection, flow: http.HTTPFlow, route: Route) -> None:
        request, who = flow.request, conn.credentials
        body, headers = request.raw_content or b"", headers_of(request)
        # A small body may decode to a huge one.
        is_heavy = len(body) > STEP_BYTES or "content-encoding" in request.headers
        async with self._fairness.turn(conn) as turn:
            read = partial(_read, flow, route, headers, self._known.get(who, ()))
            reading = await turn.aside(read) if is_heavy else read()
            facts, skipped = reading.facts, reading.skipped
            plan = self._book.warden.plan(conn.agent, request, reading, headers_of)
        try:
            exchange, run = await self._book.open(
                conn, facts.entries, intent=plan.intent, builds_on=skipped.run if skipped else None
            )
        except GuardError as refused:
            flow.response = as_response(plan.refusal(refused.text), request.method)
            return
        if reading.following:
            self._remember(who, replace(reading.following, run=run), skipped)
        start = body if request.stream else b""
        tap = flow.metadata[TAP] = Tap(self._book, exchange, run, facts, start)
        tap.plan, facts.entries = plan, facts.entries[:1]  # A history's results are many.
        plan.insert_keys(request, facts)
        if self._book.bodies:
            await tap.keep_request(self._book.bodies, headers, body)

    def _remember(self, who: Credentials | None, new: Beginning, old: Beginning | None) -> None:
        others = [one for one in self._known.pop(who, ()) if one is not old and one.run == new.run]
        self._known[who] = (*others, new)[-_CONVERSATIONS:]
        if len(self._known) > _AGENTS:
            del self._known[next(iter(self._known))]


def headers_of(message: http.Message) -> Headers:
    fields = message.headers.fields
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in fields]


def _read(
    flow: http.HTTPFlow, route: Route, headers: Headers, known: tuple[Beginning, ...]
) -> Reading:
    request, streamed = flow.request, bool(flow.request.stream)
    body, target = request.raw_content or b"", request.path
    whole = partial(
        wire.read_request, request.method, request.scheme, route.host, route.port, target, headers
    )
    is_long = histories.LONG_BYTES < len(body) <= wire.MAX_REQUEST_BYTES
    if is_long and not streamed and "content-encoding" not in request.headers:
        reading = histories.read(whole, body, known)
    else:
        reading = Reading(whole(body))
    row = reading.facts.row
    grpc.mark(reading.facts, request.headers.get("content-type", ""), target, streamed)
    row.connect_to, row.base_url = route.connect_to, BASE_URL in flow.metadata
    return reading
