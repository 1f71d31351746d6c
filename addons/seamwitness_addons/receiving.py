"""Stores the ledger that a request to the intake brings."""

from hashlib import sha256
from pathlib import Path

import msgspec
from mitmproxy import http

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers.received import apart, otlp, pushes, store
from seamwitness.log.content.keys import Key
from seamwitness.sink import messages as m
from seamwitness.wire.encoding import Decoder


def receive(
    root: Path, told: m.Receiving, request: http.Request, signal: str | None
) -> http.Response:
    inbox, body = store.Inbox(root / told.agent, Key(told.key), told.runs), _decoded(request)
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


def as_status(refusal: http.Response, request: http.Request) -> None:
    """Exporters log an error only in the form that OTLP gives it."""
    media_type = _media_type(request)
    refusal.headers["Content-Type"] = media_type if media_type == otlp.PROTOBUF else otlp.JSON
    refusal.content = otlp.status(media_type, refusal.json()["error"]["message"])
