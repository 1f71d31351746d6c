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
from seamwitness.errors import SeamwitnessError, TooLargeError, describe
from seamwitness.ledgers.received import apart, otlp, pushes, store
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.wire.encoding import Decoder
from seamwitness_addons.identity import Identity, hands_over
from seamwitness_addons.internals.connection import Connection
from seamwitness_addons.refuser import Refuser

logger = logging.getLogger(__name__)


class Handover:
    def __init__(self, root: Path, refuser: Refuser, identity: Identity) -> None:
        self._root, self._refuse, self._identity = root, refuser, identity
        # Not the loop's own threads, which every agent's name lookups wait for.
        self._threads = ThreadPoolExecutor(4)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def request(self, conn: Connection, flow: http.HTTPFlow) -> None:
        if flow.response or not hands_over(flow.request):
            return
        agent = conn.credentials[0] if conn.credentials else DEFAULT_AGENT
        signal = intake.OTLP_PATHS.get(flow.request.path.partition("?")[0])
        await self._identity.challenge(conn, flow)
        if not flow.response:
            await self._serve(conn, flow, agent, signal)
        assert flow.response
        if signal and flow.response.status_code != 200:
            _as_status(flow.response, _media_type(flow.request))

    async def _serve(
        self, conn: Connection, flow: http.HTTPFlow, agent: str, signal: str | None
    ) -> None:
        try:
            async with self._turns[agent]:
                flow.response = await asyncio.get_running_loop().run_in_executor(
                    self._threads, _receive, self._root / agent, flow.request, signal
                )
        except TooLargeError as error:
            await self._refuse.flow(conn, flow, "ledger_too_large", advice=str(error))
        except SeamwitnessError as error:
            await self._refuse.flow(conn, flow, "ledger_malformed", advice=str(error))
        except OSError as error:
            logger.error("cannot keep %s's ledger: %s", agent, describe(error))
            await self._refuse.flow(conn, flow, "ledger_unwritable")


def _receive(folder: Path, request: http.Request, signal: str | None) -> http.Response:
    body = _decoded(request)
    return _export(folder, signal, _media_type(request), body) if signal else _push(folder, body)


def _export(folder: Path, signal: str, media_type: str, body: bytes) -> http.Response:
    if media_type not in (otlp.PROTOBUF, otlp.JSON):
        raise SeamwitnessError(f"OTLP's Content-Type is {otlp.PROTOBUF} or {otlp.JSON}")
    if lines := apart.lines(signal, media_type, body):
        store.export(folder, lines, sha256(body).hexdigest())
    return http.Response.make(200, otlp.accepted(media_type), {"Content-Type": media_type})


def _push(folder: Path, body: bytes) -> http.Response:
    try:
        push = msgspec.msgpack.decode(body, type=pushes.Push)
    except ValueError:
        raise SeamwitnessError("the body is not what `seamwitness ledger push` sends") from None
    if missing := store.push(folder, push):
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
