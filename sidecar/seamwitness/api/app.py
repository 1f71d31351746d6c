"""Puts the routes together, behind the token, with every error as an RFC 9457 problem."""

import asyncio
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from seamwitness import __version__, errors
from seamwitness.api import (
    access,
    bundles,
    certificates,
    clock,
    content,
    description,
    docs,
    feed,
    frames,
    guards,
    keys,
    log,
    metrics,
    pages,
    people,
    proofs,
    receipts,
    reports,
    rulings,
    runs,
    shapes,
    tokens,
    witnesses,
)
from seamwitness.api import health as readiness
from seamwitness.api.common import Itself, Shapes, Sidecar, answer, gives
from seamwitness.audit.webhook import Webhook
from seamwitness.sink import client
from seamwitness.sink import messages as m
from seamwitness.web import app as web

_HEALTH = APIRouter()
_DESCRIPTION = (
    "Every route but /healthz needs `Authorization: Bearer TOKEN`. Lists take `cursor` and `limit`."
)


OF_A_LOG = (
    reports,
    rulings,
    runs,
    frames,
    receipts,
    people,
    guards,
    log,
    feed,
    proofs,
    bundles,
    keys,
)
"""A hub serves their GET routes too."""
_MODULES = (*OF_A_LOG, content, clock, tokens, readiness, metrics, witnesses, certificates)


def make(sidecar: Sidecar, token: str | None) -> ASGIApp:
    routers = [module.router for module in _MODULES]
    app = assemble("Seamwitness", routers, access.role_needed, _HEALTH)
    app.state.sidecar = sidecar
    if sidecar.settings.webhook_url:
        webhook = Webhook(sidecar.settings, sidecar.view)
        threading.Thread(target=webhook.run, daemon=True).start()
    gate = access.Gate(sidecar, token)
    return access.Guard(app, web.make(pages.Backend(sidecar, gate)), gate.let_in, problem)


def assemble(
    title: str, routers: list[APIRouter], roles: access.Roles, probes: APIRouter, *own: Shapes
) -> FastAPI:
    """`probes` take any parameters."""

    async def refuse_unknown_parameters(request: Request) -> None:
        """A mistyped filter or term that was ignored would give a false assurance."""
        operation = spec["paths"][request.scope["route"].path][request.method.lower()]
        known = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
        for name in sorted(request.query_params.keys() - known):
            raise HTTPException(422, f"unknown parameter {name!r}; it takes: {', '.join(known)}")

    app = FastAPI(title=title, version=__version__, description=_DESCRIPTION, openapi_url=None)
    for router in routers:
        app.include_router(router, dependencies=[Depends(refuse_unknown_parameters)])
    app.include_router(probes)
    for kind in (errors.SeamwitnessError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_problem)

    spec: dict[str, Any] = app.openapi()
    description.complete(spec, roles, *own)
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    app.add_route("/openapi.json", lambda _: answer(spec))
    app.add_route("/docs", lambda _: HTMLResponse(docs.page(spec), headers=policy))
    return app


@_HEALTH.get("/healthz", responses=gives(shapes.Health))
async def health(sidecar: Itself) -> Response:
    """200 once the proxy can record, else 503."""
    with suppress(errors.SinkDownError):
        # Not on the routes' threads, which may all be waiting for the history.
        done = await asyncio.to_thread(client.ask, sidecar.settings.folder, m.Status(), timeout=2)
        if done.workers:
            return answer(shapes.Health("ok"))
    return problem(503, "the proxy cannot record")


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = problem(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        if error.status_code == 405:
            methods = description.methods_of(request.app.openapi(), request.scope["path"])
            response.headers["Allow"] = methods or response.headers["Allow"]
        return response
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        if isinstance(first.get("input"), bytes):
            detail = "send the body as JSON, with `Content-Type: application/json`"
        return problem(422, detail)
    if isinstance(error, errors.SeamwitnessError):
        return problem(error.status, str(error))
    return problem(500, "the API failed; its output says where")


def problem(status: int, detail: str) -> Response:
    text = detail.encode(errors="replace").decode()
    shape = shapes.Problem("about:blank", HTTPStatus(status).phrase, status, text)
    return Response(msgspec.json.encode(shape), status, media_type="application/problem+json")
