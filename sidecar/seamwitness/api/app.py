"""Puts the routes together, behind the token, with every error as an RFC 9457 problem."""

import hmac
import threading
from base64 import b64decode
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from seamwitness import __version__, errors
from seamwitness.api import docs, keys, log, proofs, reports, rulings, runs, shapes
from seamwitness.api.common import SCHEMAS, Behind, Sidecar, answer, gives
from seamwitness.audit.webhook import Webhook
from seamwitness.sink import client
from seamwitness.sink import messages as m

_STATUSES = {
    errors.NotFoundError: 404,
    errors.TooLargeError: 413,
    errors.TamperedError: 500,
    errors.SinkDownError: 503,
    errors.SeamwitnessError: 400,
}
_FOR_BROWSERS = ("/docs", "/openapi.json")
_DESCRIPTION = (
    "Every route but /healthz needs `Authorization: Bearer TOKEN`. Lists take `cursor` and `limit`."
)


def make(sidecar: Sidecar, token: str) -> ASGIApp:

    async def refuse_unknown_parameters(request: Request) -> None:
        """A mistyped filter or term that was ignored would give a false assurance."""
        operation = spec["paths"][request.scope["route"].path][request.method.lower()]
        known = [p["name"] for p in operation.get("parameters", []) if p["in"] == "query"]
        for name in sorted(request.query_params.keys() - known):
            raise HTTPException(422, f"unknown parameter {name!r}; it takes: {', '.join(known)}")

    app = FastAPI(
        title="Seamwitness",
        version=__version__,
        description=_DESCRIPTION,
        openapi_url=None,
    )
    app.state.sidecar = sidecar
    for module in (reports, rulings, runs, log, proofs, keys):
        app.include_router(module.router, dependencies=[Depends(refuse_unknown_parameters)])
    app.get("/healthz", responses=gives(shapes.Health), openapi_extra={"security": []})(health)
    for kind in (errors.SeamwitnessError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_problem)

    spec: dict[str, Any] = app.openapi()
    spec["components"]["schemas"] |= SCHEMAS
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    app.add_route("/openapi.json", lambda _: answer(spec))
    app.add_route("/docs", lambda _: HTMLResponse(docs.page(spec), headers=policy))
    if sidecar.settings.webhook_url:
        webhook = Webhook(sidecar.settings, sidecar.view)
        threading.Thread(target=webhook.run, daemon=True).start()
    return _behind_token(app, token.encode())


def health(sidecar: Behind) -> Response:
    """200 once the proxy can record, else 503."""
    with suppress(errors.SinkDownError):
        if client.ask(sidecar.settings.folder, m.Status(), timeout=2).workers:
            return answer(shapes.Health("ok"))
    return _problem(503, "the proxy cannot record")


def _behind_token(app: ASGIApp, token: bytes) -> ASGIApp:
    """Outside the routing, so that no route can forget it and no body is read without it."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        offered = given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        # A browser resends a password unasked, so one opens nothing but the documentation.
        browsing = scope["path"] in _FOR_BROWSERS
        if browsing and scheme.lower() == "basic":
            with suppress(ValueError):
                offered = b64decode(given).partition(b":")[2]
        if scope["path"] == "/healthz" or (offered and hmac.compare_digest(offered, token)):
            return await app(scope, receive, send)
        refusal = _problem(401, "send the API's token as `Authorization: Bearer TOKEN`")
        refusal.headers["WWW-Authenticate"] = 'Basic realm="API token"' if browsing else "Bearer"
        await refusal(scope, receive, send)

    return guarded


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _problem(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        if isinstance(first.get("input"), bytes):
            detail = "send the body as JSON, with `Content-Type: application/json`"
        return _problem(422, detail)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _problem(status, str(error))
    return _problem(500, "the API failed; the sidecar's output says where")


def _problem(status: int, detail: str) -> Response:
    text = detail.encode(errors="replace").decode()
    problem = shapes.Problem("about:blank", HTTPStatus(status).phrase, status, text)
    return Response(msgspec.json.encode(problem), status, media_type="application/problem+json")
