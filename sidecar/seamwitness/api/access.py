"""Who may use which route.

The check lies outside the routing, so that no route can forget it and no body is read without it.
"""

import asyncio
import hmac
import logging
import re
import sqlite3
from base64 import b64decode
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request, Response
from starlette.datastructures import Headers, QueryParams
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from seamwitness import layout, web
from seamwitness.api.common import Sidecar
from seamwitness.errors import SeamwitnessError
from seamwitness.log.rows import Role
from seamwitness.runs.access import BUILT_IN, PREFIX, ROLES, ApiTokens, has_expired
from seamwitness.runs.admission import token_digest
from seamwitness.settings import Settings

logger = logging.getLogger(__name__)

type Roles = Callable[[str, str, QueryParams | None], str | None]


class _Rule(NamedTuple):
    method: str
    path: str
    """A pattern for the start of the path, so that it also covers what is later added below."""
    role: Role | None
    parameter: str | None = None
    """The rule holds only if the query has this, and not as false."""


_TABLE = (
    _Rule("GET", r"/healthz\Z", None),
    _Rule("*", "/v1/tokens", "admin"),
    _Rule("*", "/v1/.*/erase", "admin"),
    # Whole bodies and ledgers are not masked, and a salt lets its holder test guesses.
    _Rule("*", "/v1/exchanges/[^/]+/(content|bod)", "admin"),
    _Rule("GET", "/v1/.*bundle", "admin", "ledger"),
    _Rule("GET", "/v1/holds/", "operate"),  # Not masked, but whoever approves one must read it.
    _Rule("*", "/v1/pins/.*/forget", "admin"),
    _Rule("GET", "/", "read"),
    # These record nothing, or nothing without a person's key.
    _Rule("POST", r"/v1/(drafts|receipts|runs/[^/]+/provenance)\Z", "read"),
    _Rule("*", "/v1/grants", "admin"),
    _Rule("*", "/v1/keys", "admin"),
    _Rule("*", "/v1/clock", "admin"),
    _Rule("*", "/", "operate"),
)
"""The first rule that fits decides."""
_FOR_BROWSERS = ("/docs", "/openapi.json")
_CALLER, RECHECK = "seamwitness.caller", "seamwitness.recheck"


def role_needed(method: str, path: str, query: QueryParams | None = None) -> Role | None:
    """None for a route that is open to all."""
    for rule in _TABLE:
        values = query.getlist(rule.parameter) if query and rule.parameter else []
        is_asked = not rule.parameter or any(value.lower() != "false" for value in values)
        if rule.method in ("*", method) and re.match(rule.path, path, re.DOTALL) and is_asked:
            return rule.role
    return "admin"


def describe(spec: dict[str, Any], role_needed: Roles) -> None:
    """Adds each operation's role to the OpenAPI document."""
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            role = role_needed(method.upper(), path, None)
            operation["security"] = [{"token": [role]}] if role else []
            needs = f"Needs the role `{role}`" if role else "Needs no token"
            for parameter in operation.get("parameters", []):
                more = role_needed(method.upper(), path, QueryParams({parameter["name"]: "true"}))
                if more != role:
                    parameter["x-role"] = more
                    needs += f", or `{more}` with `{parameter['name']}`"
            operation["description"] = f"{operation.get('description', '')}\n\n{needs}.".strip()


def built_in_token(settings: Settings) -> str | None:
    if not settings.built_in_token:
        return None
    given = settings.api_token
    if given and given.startswith(PREFIX):
        # Set for `run --api-url`. Here it would become an admin token that cannot be revoked.
        logger.warning(
            "--api-token is a named token, and keeps its role; the built-in one is in %s",
            settings.folder.api_token,
        )
        given = None
    if token := given or layout.secret(settings.folder.api_token):
        return token
    raise SeamwitnessError(f"{settings.folder.api_token} is empty; delete it to get a new one")


def lacking(needed: str, why: str) -> HTTPException:
    challenge = f'Bearer error="insufficient_scope", scope="{needed}"'
    return HTTPException(403, why, {"WWW-Authenticate": challenge})


class Gate:
    """Knows the tokens."""

    def __init__(self, sidecar: Sidecar, built_in: str | None) -> None:
        self._sidecar = sidecar
        self._built_in = built_in.encode() if built_in else None
        # Its own, since the routes' threads may all be waiting for the log to load.
        self._thread = ThreadPoolExecutor(1, "tokens")
        self._complaint = ""

    async def admit(self, offered: bytes, needed: Role) -> tuple[str, Role]:
        """The token's name and role. Raises HTTPException."""
        if not offered:
            raise HTTPException(401, "send an API token as `Authorization: Bearer TOKEN`")
        if self._built_in and hmac.compare_digest(offered, self._built_in):
            return BUILT_IN, "admin"
        token = None
        if (text := offered.decode("latin-1")).startswith(PREFIX):
            token = (await self._tokens()).get(token_digest(text))
        remedy = f"`seamwitness token add NAME --role {needed}` makes one"
        if not token:
            raise HTTPException(401, f"the API token is wrong or revoked; {remedy}")
        if has_expired(token, datetime.now(UTC)):
            when = f"{token.expires:%F %T} UTC"
            raise HTTPException(401, f"the token {token.name} expired at {when}; {remedy}")
        if ROLES.index(token.role) < ROLES.index(needed):
            has = f"the token {token.name} has the role {token.role}"
            raise lacking(needed, f"{has}, and this needs one with the role {needed}; {remedy}")
        return token.name, token.role

    async def let_in(self, scope: Scope, offered: bytes) -> None:
        query = QueryParams(scope["query_string"])
        if needed := role_needed(scope["method"], scope["path"], query):
            scope[_CALLER], _ = await self.admit(offered, needed)
            scope[RECHECK] = partial(self.admits, offered, needed)

    async def admits(self, offered: bytes, needed: Role) -> bool:
        with suppress(HTTPException):
            return bool(await self.admit(offered, needed))
        return False

    async def _tokens(self) -> ApiTokens:
        """Read anew each time, so that a revocation holds from its row on."""
        try:
            loop = asyncio.get_running_loop()
            return (await loop.run_in_executor(self._thread, self._sidecar.state)).api_tokens
        except (SeamwitnessError, OSError, sqlite3.Error) as error:
            # The cause is for the operator: the caller may be anyone.
            if str(error) != self._complaint:
                self._complaint = str(error)
                logger.error("cannot check named tokens: %s", error)
            raise HTTPException(
                503, "tokens cannot be checked just now; the sidecar's output says why"
            ) from None


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        pages: ASGIApp,
        let_in: Callable[[Scope, bytes], Awaitable[None]],
        problem: Callable[[int, str], Response],
    ) -> None:
        self._app, self._pages, self._let_in, self._problem = app, pages, let_in, problem

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if web.serves(scope["path"]):  # With a guard of their own, whose cookie opens no route.
            return await self._pages(scope, receive, send)
        browsing = scope["path"] in _FOR_BROWSERS
        try:
            await self._let_in(scope, _offered(scope, browsing))
        except HTTPException as refused:
            answer = self._problem(refused.status_code, refused.detail)
            answer.headers.update(refused.headers or {})
            if answer.status_code == 401:
                challenge = 'Basic realm="API token"' if browsing else "Bearer"
                answer.headers["WWW-Authenticate"] = challenge
            return await answer(scope, receive, send)
        await self._app(scope, receive, send)


def _offered(scope: Scope, browsing: bool) -> bytes:
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return given.strip().encode("latin-1")
    # A browser resends a password unasked, so one opens nothing but the documentation.
    if browsing and scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(given).partition(b":")[2]
    return b""


async def _caller(request: Request) -> str:
    name: str = request.scope[_CALLER]
    return name


Caller = Annotated[str, Depends(_caller)]
"""The name of the token that the request came with."""


async def _recheck(request: Request) -> Any:
    return request.scope[RECHECK]


StillAdmitted = Annotated[Callable[[], Awaitable[bool]], Depends(_recheck)]
"""For an answer that may outlive its token."""
