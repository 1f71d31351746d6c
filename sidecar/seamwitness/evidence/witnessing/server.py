"""A witness's HTTP routes. Its one thread answers a request whole before it takes the next."""

import asyncio
import logging
import signal
import socket
import sqlite3
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from seamwitness import asgi
from seamwitness.evidence.witnessing.protocol import MAX_BYTES, SIZE_TYPE
from seamwitness.evidence.witnessing.witness import RefusedError, Witness
from seamwitness.hosts import authority
from seamwitness.streams import read_at_most

BODY_SECONDS = 10
logger = logging.getLogger(__name__)


def app(witness: Witness) -> Starlette:
    async def add_checkpoint(request: Request) -> Response:
        try:
            return PlainTextResponse(witness.add_checkpoint(await _body(request)))
        except RefusedError as refusal:
            kind = {"content-type": SIZE_TYPE} if refusal.status == 409 else None
            return PlainTextResponse(f"{refusal}\n", refusal.status, kind)

    async def checkpoint(request: Request) -> Response:
        if note := witness.held(request.path_params["log"]):
            return PlainTextResponse(note, headers={"cache-control": "no-store"})
        return PlainTextResponse("this witness has cosigned nothing of that log\n", 404)

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "ok", **witness.evidence.counts()})

    async def cannot_store(request: Request, error: Exception) -> Response:
        logger.error("cannot use its data folder, and cosigns nothing: %s", error)
        return PlainTextResponse("this witness cannot use its storage\n", 503)

    routes = [
        Route("/add-checkpoint", add_checkpoint, methods=["POST"]),
        Route("/{log}/checkpoint", checkpoint),
        Route("/healthz", health),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((sqlite3.Error, OSError), cannot_store)
    )


async def _body(request: Request) -> bytes:
    too_large = RefusedError(413, f"a request is at most {MAX_BYTES // 1024} KiB")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await read_at_most(MAX_BYTES, request.stream(), too_large)
    except (TimeoutError, ClientDisconnect):
        raise RefusedError(408, f"the request did not arrive within {BODY_SECONDS} s") from None


async def serve(
    witness: Witness, listener: socket.socket, cert: Path | None, key: Path | None
) -> None:
    server = asgi.Server(
        app(witness),
        timeout_keep_alive=120,  # Longer than between a log's rounds.
        timeout_graceful_shutdown=1,
        ssl_certfile=cert,
        ssl_keyfile=key,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, setattr, server, "should_exit", True)
    address = authority(*listener.getsockname()[:2])
    scheme = "https" if cert else "http"
    logger.info("ready at %s://%s; its key is in %s", scheme, address, witness.public_key)
    await server.serve([listener])
    witness.close()
