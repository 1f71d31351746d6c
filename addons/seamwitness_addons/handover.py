"""Addon: the intake's routes for ledgers. They write no row, and so are no part of any run."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import msgspec
from mitmproxy import http

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, SinkDownError, TooLargeError, describe
from seamwitness.ledgers.received import apart, otlp, pushes, store
from seamwitness.log.content.keys import Key
from seamwitness.sink import messages as m
from seamwitness.wire.encoding import Decoder
from seamwitness_addons.identity import hands_over
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.link import Link
from seamwitness_addons.refuser import Refuser

logger = logging.getLogger(__name__)


class Handover:
    def __init__(self, root: Path, refuser: Refuser, link: Link) -> None:
        self._root, self._refuse, self._link = root, refuser, link
        # Not the loop's own threads, which every agent's name lookups wait for.
        self._threads = ThreadPoolExecutor(4)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response or not hands_over(flow.request):
            return
        signal = intake.OTLP_PATHS.get(flow.request.path.partition("?")[0])
        try:
            answer = await self._link.ask(m.Receive(conn.credentials))
        except SinkDownError:
            answer = m.Denied("sink_down")
        if isinstance(answer, m.Denied):
            await self._refuse.flow(conn, flow, answer.reason)
        else:
            assert isinstance(answer, m.Receiving)
            inbox = store.Inbox(self._root / answer.agent, Key(answer.key), answer.runs)
            await self._serve(conn, flow, inbox, signal)
        assert flow.response
        if signal and flow.response.status_code != 200:
            _as_status(flow.response, _media_type(flow.request))

    async def _serve(
        self, conn: Connection, flow: http.HTTPFlow, inbox: store.Inbox, signal: str | None
    ) -> None:
        agent = inbox.path.name
        try:
            async with self._turns[agent]:
                flow.response = await asyncio.get_running_loop().run_in_executor(
                    self._threads, _receive, inbox, flow.request, signal
                )
        except TooLargeError as error:
            await self._refuse.flow(conn, flow, "ledger_too_large", advice=str(error))
        except SeamwitnessError as error:
            await self._refuse.flow(conn, flow, "ledger_malformed", advice=str(error))
        except OSError as error:
            logger.error("cannot keep %s's ledger: %s", agent, describe(error))
            await self._refuse.flow(conn, flow, "ledger_unwritable")


def _receive(inbox: store.Inbox, request: http.Request, signal: str | None) -> http.Response:
    body = _decoded(request)
    return _export(inbox, signal, _media_type(request), body) if signal else _push(inbox, body)


def _export(inbox: store.Inbox, signal: str, media_type: str, body: bytes) -> http.Response:
    if media_type not in (otlp.PROTOBUF, otlp.JSON):
        raise SeamwitnessError(f"OTLP's Content-Type is {otlp.PROTOBUF} or {otlp.JSON}")
    if lines := apart.lines(signal, media_type, body):
        store.export(inbox, lines, sha256(body).hexdigest())
    return http.Response.make(200, otlp.accepted(media_type), {"Content-Type": media_type})


def _push(inbox: store.Inbox, body: bytes) -> http.Response:
    try:
        push = msgspec.msgpack.decode(body, type=pushes.Push)
    except ValueError:
        raise SeamwitnessError("the body is not what `seamwitness ledger push` sends") from None
    if missing := store.push(inbox, push):
        headers = {"Content-Type": "application/json"}
        return http.Response.make(409, msgspec.json.encode(missing), headers)
    response = http.Response.make(204)
    del response.headers["content-length"]
    return response


def _decoded(request: http.Request) -> bytes:
    encoding = [("content-encoding", request.headers.get("content-encoding", ""))]
    decoder = Decoder(encoding, lambda _: intake.MAX_BODY_BYTES)
    body = b"".join(decoder.feed(request.raw_content or b""))
    decoder.close()
    if decoder.overflowed or len(body) > intake.MAX_BODY_BYTES:
        raise TooLargeError("an export or a push is limited to 64 MiB, also decoded")
    if decoder.body().encoded:
        raise SeamwitnessError("the body's Content-Encoding cannot be undone")
    return body


def _media_type(request: http.Request) -> str:
    return str(request.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _as_status(refusal: http.Response, media_type: str) -> None:
    """Exporters log an error only in the form that OTLP gives it."""
    refusal.headers["Content-Type"] = media_type if media_type == otlp.PROTOBUF else otlp.JSON
    refusal.content = otlp.status(media_type, refusal.json()["error"]["message"])
