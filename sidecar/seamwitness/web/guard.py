"""Lets a request through to a page: the login, the role, and the defences of forms."""

import hmac
import re
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from seamwitness.log.rows import Role
from seamwitness.streams import read_at_most
from seamwitness.web import ROOT, sessions
from seamwitness.web.backend import Backend, Holder
from seamwitness.web.rendering import render
from seamwitness.web.visit import Visit, redirect

_MAX_FORM_BYTES = 1 << 16
_NEXT = re.compile(r"(/[a-z0-9_]{1,32}){0,4}")

type Page = Callable[[Visit], Response]


class Guard:
    def __init__(self, backend: Backend, logins: sessions.Logins) -> None:
        self._backend, self._sessions = backend, logins

    def around(self, page: Page, role: Role) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            if not (visit := await self._visit(request)):
                path = request.url.path.removeprefix(ROOT) if request.method == "GET" else ""
                return redirect(
                    f"/login?next={path}" if path and _NEXT.fullmatch(path) else "/login"
                )
            if not visit.holder.may(role):
                raise HTTPException(403, f"this needs a token with the role {role}")
            return await run_in_threadpool(page, visit)

        return guarded

    async def login(self, request: Request) -> Response:
        form = await _form(request) if request.method == "POST" else None
        following = (form or request.query_params).get("next", "")
        following = following if _NEXT.fullmatch(following) else ""
        if form is None:
            return HTMLResponse(render("login", holder=None, next=following, failed=False))
        token = form.get("token", "").strip().encode()
        if not await self._holder(token):
            return HTMLResponse(render("login", holder=None, next=following, failed=True), 401)
        answer = redirect(following)
        await run_in_threadpool(self._sessions.end, request.cookies.get(_cookie(request), ""))
        answer.set_cookie(
            _cookie(request),
            await run_in_threadpool(self._sessions.begin, token),
            path=ROOT,
            secure=request.url.scheme == "https" or _origin(request).startswith("https:"),
            httponly=True,
        )
        return answer

    async def logout(self, request: Request) -> Response:
        answer = redirect("/login")
        if await self._visit(request):
            await run_in_threadpool(self._sessions.end, request.cookies[_cookie(request)])
            answer.delete_cookie(_cookie(request), ROOT)
        return answer

    async def _visit(self, request: Request) -> Visit | None:
        session = await run_in_threadpool(
            self._sessions.find, request.cookies.get(_cookie(request), "")
        )
        # At each request, so that a revocation holds from its row on.
        if not (session and (holder := await self._holder(session.token))):
            return None
        form = await _form(request) if request.method == "POST" else {}
        sent = form.get("csrf", "").encode()
        if request.method == "POST" and not hmac.compare_digest(sent, session.csrf.encode()):
            raise HTTPException(403, "this form is not from your session; load its page again")
        request.state.visit = Visit(self._backend, request, holder, session.csrf, form)
        visit: Visit = request.state.visit
        return visit

    async def _holder(self, token: bytes) -> Holder | None:
        try:
            return await self._backend.holder(token)
        except HTTPException as refused:
            if refused.status_code != 401:
                raise
            return None


def _cookie(request: Request) -> str:
    """Browsers share cookies among a host's ports, and each port may be a sidecar of its own."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"seamwitness_{port}" if port.isascii() and port.isdigit() else "seamwitness"


def _origin(request: Request) -> str:
    return request.headers.get("origin", "")


async def _form(request: Request) -> dict[str, str]:
    """To a cookie, another port is the same site, and an agent's own server may be on one."""
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        host = request.headers.get("host")
        is_ours = not _origin(request) or _origin(request).partition("://")[2] == host
    if not is_ours:
        raise HTTPException(403, "this form came from another site")
    too_large = HTTPException(413, "a form is limited to 64 KiB")
    body = await read_at_most(_MAX_FORM_BYTES, request.stream(), too_large)
    return dict(parse_qsl(body.decode(errors="replace")))
