"""Puts the pages together, each under the same strict policy."""

from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seamwitness.errors import SeamwitnessError
from seamwitness.log.rows import Role
from seamwitness.web import ROOT, guards, lists, log_pages, run_page, sign_off
from seamwitness.web.backend import Backend
from seamwitness.web.guard import Guard, Page
from seamwitness.web.rendering import PLACE, Place, render
from seamwitness.web.sessions import Logins, Sessions
from seamwitness.web.visit import redirect

type Listed = tuple[str, str, Role, Page]

_PAGES: Sequence[Listed] = (
    ("GET", "", "read", lists.attention),
    ("GET", "/runs", "read", lists.runs),
    ("GET", "/runs/{id}", "read", run_page.show),
    ("POST", "/runs/{id}/resolve", "operate", run_page.resolve),
    ("POST", "/runs/{id}/spot", "operate", run_page.spot_check),
    ("POST", "/runs/{id}/draft", "read", sign_off.draft),
    ("POST", "/runs/{id}/sign", "read", sign_off.sign),
    ("GET", "/receipts/{id:int}", "read", sign_off.receipt),
    ("GET", "/receipts/{id:int}/print", "read", sign_off.printed),
    ("GET", "/receipts/{id:int}/in_toto", "read", sign_off.in_toto),
    ("GET", "/guards", "read", guards.overview),
    ("POST", "/guards/switch", "operate", guards.switch),
    ("GET", "/holds/{hold:int}", "operate", guards.hold),
    ("POST", "/holds/{hold:int}", "operate", guards.answer),
    ("GET", "/pins/{pin}", "read", guards.pin),
    ("POST", "/pins/{pin}", "operate", guards.rule_on_pin),
    ("POST", "/effects/{effect:int}", "operate", guards.settle),
    ("GET", "/people", "read", sign_off.people),
    ("POST", "/people", "admin", sign_off.grant),
    ("GET", "/exchanges/{id:int}", "read", log_pages.exchange),
    ("GET", "/health", "read", log_pages.health),
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def make(
    backend: Backend,
    pages: Sequence[Listed] = _PAGES,
    logins: Logins | None = None,
    place: Place | None = None,
) -> ASGIApp:
    guard = Guard(backend, logins or Sessions())
    app = Starlette(
        routes=[
            *(
                Route(ROOT + path, guard.around(page, role), methods=[method])
                for method, path, role, page in pages
            ),
            *(Route(path, lambda _: redirect("")) for path in ("/", f"{ROOT}/")),
            Route(f"{ROOT}/login", guard.login, methods=["GET", "POST"]),
            Route(f"{ROOT}/logout", guard.logout, methods=["POST"]),
            Mount(f"{ROOT}/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers=dict.fromkeys((HTTPException, SeamwitnessError, Exception), _failure),
    )

    async def under_policy(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        PLACE.set(place or Place())
        await app(scope, receive, with_headers)

    return under_policy


def _failure(request: Request, error: Exception) -> Response:
    status, detail = 500, "the page failed; the sidecar's output says where"
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, SeamwitnessError):
        status, detail = error.status, str(error)
    visit = getattr(request.state, "visit", None)
    run = request.path_params.get("id") if request.method == "POST" else None
    text = render(
        "failure",
        holder=visit and visit.holder,
        csrf=visit and visit.csrf,
        title="Nothing was recorded" if run and status < 500 else HTTPStatus(status).phrase,
        detail=detail,
        run=run,
    )
    return HTMLResponse(text, status)
