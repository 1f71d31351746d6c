"""Who may use which route. As in a sidecar, the check lies outside the routing."""

import re
from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.types import Scope

from seamwitness.api import access
from seamwitness.errors import SeamwitnessError
from seamwitness.hub import tokens
from seamwitness.hub.database import Database
from seamwitness.hub.tokens import Caller, Role

_CALLER = "seamwitness.hub.caller"
_TABLE: tuple[tuple[str, Role | None], ...] = (
    (r"GET /healthz\Z", None),
    (r"\S+ /v1/fleet/", "enrol"),
    (r"\S+ /v1/tokens", "admin"),
    ("GET ", "read"),
    ("", "operate"),
)


def role_needed(method: str, path: str, query: QueryParams | None = None) -> Role | None:
    return next(role for pattern, role in _TABLE if re.match(pattern, f"{method} {path}"))


class Gate:
    def __init__(self, database: Database, built_in: str) -> None:
        self._find = partial(tokens.caller, database, built_in)

    async def admit(self, offered: bytes, needed: Role) -> Caller:
        """Raises HTTPException."""
        if not offered:
            raise HTTPException(401, "send a token of the hub as `Authorization: Bearer TOKEN`")
        try:
            found = await run_in_threadpool(self._find, offered)
        except SeamwitnessError as error:
            raise HTTPException(error.status, str(error)) from None
        if not found:
            raise HTTPException(401, "the token is wrong or revoked; POST /v1/tokens makes one")
        if not found.may(needed):
            has = f"the token {found.name} has the role {found.role}"
            raise access.lacking(needed, f"{has}, and this needs one with the role {needed}")
        return found

    async def let_in(self, scope: Scope, offered: bytes) -> None:
        async def still_admitted() -> bool:
            return await run_in_threadpool(self._find, offered) is not None

        if needed := role_needed(scope["method"], scope["path"]):
            scope[_CALLER] = await self.admit(offered, needed)
            scope[access.RECHECK] = still_admitted


async def _caller(request: Request) -> Caller:
    found: Caller = request.scope[_CALLER]
    return found


Calling = Annotated[Caller, Depends(_caller)]
