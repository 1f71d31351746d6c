"""Addon: takes the agent's token from the proxy URL's header. The sink decides what it is worth."""

from base64 import b64decode

from mitmproxy import http

from seamwitness import intake
from seamwitness.errors import SinkDownError
from seamwitness.runs.admission import Credentials, token_digest
from seamwitness.sink import messages as m
from seamwitness_addons import base_url
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link
from seamwitness_addons.refuser import Refuser, ascii_host


class Identity:
    def __init__(self, link: Link, refuser: Refuser) -> None:
        self._link = link
        self._refuse = refuser

    async def http_connect(self, conn: Connection, flow: http.HTTPFlow) -> None:
        conn.credentials = _take_credentials(flow.request)
        await self.challenge(conn, flow)
        if not flow.response:
            conn.tunnel = (ascii_host(flow.request.host), flow.request.port)

    def requestheaders(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow in conn.flows:
            return
        conn.flows = [*(earlier for earlier in conn.flows if earlier.live), flow]
        credentials = _take_credentials(flow.request)
        # A client may reach a base URL through its proxy, which is also us.
        if not flow.request.is_http2 and (in_path := base_url.redirect(flow)):
            conn.credentials = in_path
        elif not conn.tunnel:
            conn.credentials = credentials

    async def large_request(self, conn: Connection, flow: http.HTTPFlow, size: int) -> None:
        self.requestheaders(conn, flow)  # A declared length is judged before that hook.
        if not conn.tunnel or base_url.BASE_URL in flow.metadata:
            await self.challenge(conn, flow)

    async def challenge(self, conn: Connection, flow: http.HTTPFlow) -> None:
        """Turns strangers away early. Each request is judged again when it is recorded."""
        request = flow.request
        to_intake = request.method == "CONNECT" and ascii_host(request.host) == intake.HOST
        try:
            answer = await self._link.ask(
                m.Admit(conn.credentials, to_intake or hands_over(request))
            )
        except SinkDownError:
            answer = m.Denied("sink_down")
        if isinstance(answer, m.Denied):
            await self._refuse.flow(conn, flow, answer.reason)


def hands_over(request: http.Request) -> bool:
    """Whether it brings a ledger to the intake."""
    if request.method != "POST" or ascii_host(request.host) != intake.HOST:
        return False
    return request.path.partition("?")[0] in (intake.LEDGER_PATH, *intake.OTLP_PATHS)


def _take_credentials(request: http.Request) -> Credentials | None:
    """Removes them too, so that no server learns the token."""
    request.headers.pop("proxy-connection", None)
    header = request.headers.pop("proxy-authorization", None)
    if header is None:
        return None
    try:
        name, _, token = b64decode(header.partition(" ")[2]).decode().partition(":")
    except ValueError:
        name, token = "?", ""
    return (name[:65], token_digest(token)) if name or token else None
