"""The one way in which the addons turn something away: a row, then an answer that says why."""

import json

from mitmproxy import http

from seamwitness.guards.answers import Answer
from seamwitness.hosts import normal
from seamwitness.log.rows import Refusal, cap
from seamwitness.refusals import REASONS
from seamwitness_addons.base_url import BASE_URL
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link


def ascii_host(host: str) -> str:
    return normal(host if host.isascii() else host.encode("idna").decode())


def answer(status: int, reason: str, advice: str) -> http.Response:
    """In a shape that the providers' SDKs show as an error's message."""
    error = {"type": f"seamwitness_{reason}", "message": f"Seamwitness: {advice}"}
    headers = {"Content-Type": "application/json", "Connection": "close"}
    if status == 407:
        headers["Proxy-Authenticate"] = 'Basic realm="Seamwitness"'
    if status < 500:
        headers["X-Should-Retry"] = "false"
    return http.Response.make(status, json.dumps({"type": "error", "error": error}) + "\n", headers)


def as_response(refusal: Answer, method: str) -> http.Response:
    response = http.Response.make(refusal.status, refusal.body, refusal.headers)
    if method == "HEAD":
        response.raw_content = b""
    return response


def refusal_answer(reason: str, advice: str | None = None) -> http.Response:
    return answer(REASONS[reason].status or 400, reason, advice or REASONS[reason].advice)


class Refuser:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def flow(
        self,
        conn: Connection,
        flow: http.HTTPFlow,
        reason: str,
        other_name: str | None = None,
        advice: str | None = None,
    ) -> None:
        if reason == "sink_down" and self._link.misfit:
            reason, advice = "misfit", self._link.misfit
        advice = advice or REASONS[reason].advice
        flow.response = refusal_answer(reason, advice)
        request = flow.request
        if BASE_URL in flow.metadata and flow.response.status_code == 407:
            # To this client we are the server, and some take a server's 407 for a network error.
            flow.response.status_code, flow.response.reason = 401, "Unauthorized"
            del flow.response.headers["proxy-authenticate"]
        if request.method == "HEAD":
            flow.response.raw_content = b""
        elif request.method == "CONNECT":
            # Clients show the status line of a failed CONNECT, and never its body.
            flow.response.data.reason = f"Seamwitness: {advice}".encode("ascii", "ignore")
        row = Refusal(
            reason=reason, status=flow.response.status_code, method=cap(request.method, 40)
        )
        response = flow.response
        wait = await self._record(conn, row, (request.host, request.port), other_name)
        if reason == "crowded":
            del response.headers["x-should-retry"]
        if reason == "quota":
            response.headers["Retry-After"] = str(max(wait, 1))

    async def flow_alone(self, conn: Connection, flow: http.HTTPFlow, reason: str) -> None:
        """Where no answer can be given, as on a WebSocket."""
        target = (flow.request.host, flow.request.port)
        await self._record(conn, Refusal(reason=reason), target, None)

    async def connection(
        self, conn: Connection, reason: str, other_name: str | None = None
    ) -> None:
        await self._record(conn, Refusal(reason=reason), conn.tunnel, other_name)

    async def _record(
        self, conn: Connection, row: Refusal, target: tuple[str, int] | None, other_name: str | None
    ) -> int:
        if target:
            row.host, row.port = cap(target[0], 255), target[1]
        row.other_name = other_name and cap(other_name, 255)
        row.client = conn.client.peername[0]
        return await self._link.refuse(conn.credentials, row)
