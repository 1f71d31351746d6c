"""The fleet's own page, and below /logs/N a sidecar's pages, to read only."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from time import time
from typing import NoReturn

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp

from seamwitness.errors import ForbiddenError, NotFoundError, TamperedError
from seamwitness.evidence.witnessing.carrier import Witnessing
from seamwitness.hub import alarms, lists, logs, routes
from seamwitness.hub.copies import Copy
from seamwitness.hub.database import Database, one
from seamwitness.hub.state import Hub
from seamwitness.log.content.keys import Key
from seamwitness.review.desk import Desk
from seamwitness.web import app as web
from seamwitness.web import lists as of_runs
from seamwitness.web import log_pages, run_page, sessions, sign_off
from seamwitness.web.backend import Health, Holder
from seamwitness.web.guard import Page
from seamwitness.web.rendering import PLACE, Place
from seamwitness.web.visit import Visit, redirect

_OF_A_LOG: dict[str, Page] = {
    "": of_runs.attention,
    "/runs": of_runs.runs,
    "/runs/{id}": run_page.show,
    "/receipts/{id:int}": sign_off.receipt,
    "/receipts/{id:int}/print": sign_off.printed,
    "/receipts/{id:int}/in_toto": sign_off.in_toto,
    "/exchanges/{id:int}": log_pages.exchange,
}
_SHOWN = 50
_OPEN = f"cleared IS NULL ORDER BY kind = 'silent', alarms.id DESC LIMIT {_SHOWN}"


def make(hub: Hub) -> ASGIApp:
    def of_the_fleet(page: Callable[[Hub, Visit], Response]) -> Page:
        return lambda visit: page(hub, visit)

    pages = {"": of_the_fleet(_fleet), "/runs/{id}": of_the_fleet(_find_run)}
    pages |= {f"/logs/{{log:int}}{path}": _in_log(hub, page) for path, page in _OF_A_LOG.items()}
    table: list[web.Listed] = [("GET", path, "read", page) for path, page in pages.items()]
    return web.make(_Backend(hub), table, _Sessions(hub.database), Place(is_hub=True))


def _fleet(hub: Hub, visit: Visit) -> Response:
    team, after = visit.holder.team, visit.number("after") or 0
    agent = visit.request.query_params.get("agent", "").strip()
    having = "id IN (SELECT log FROM listed WHERE kind = 'run' AND agent = %(agent)s)"
    later = f"{having if agent else 'true'} AND id > %(after)s ORDER BY id LIMIT {_SHOWN + 1}"
    with hub.database.connection() as db:
        found = lists.standing_reports(db, team, _SHOWN)
        reports = []
        while found:
            one_found = found.pop(0)
            try:
                reports.append((one_found, *lists.first_rows(db, [one_found])))
            except TamperedError as error:
                if rotated := alarms.sound_for_row(db, one_found.log, str(error)):
                    found.insert(0, one_found._replace(log=rotated))
        sounding = alarms.where(db, team, _OPEN)
        sidecars = logs.where(db, team, later, agent=agent, after=after)
        query = (
            "SELECT DISTINCT log, agent FROM listed WHERE kind = 'run' AND log = ANY(%s) ORDER BY 2"
        )
        agents = db.execute(query, [[log.id for log in sidecars]]).fetchall()
    return visit.page(
        "fleet",
        alarms=sounding,
        reports=reports,
        sidecars=[
            (log, [name for id, name in agents if id == log.id]) for log in sidecars[:_SHOWN]
        ],
        following=sidecars[-2].id if sidecars[_SHOWN:] else None,
        agent=agent,
        accounts=routes.shared_accounts(hub, team),
    )


def _find_run(hub: Hub, visit: Visit) -> Response:
    with hub.database.connection() as db:
        log = logs.meant(db, visit.holder.team, visit.id, None)
    return redirect(f"/logs/{log.id}/runs/{visit.id}")


def _in_log(hub: Hub, page: Page) -> Page:
    def shown(visit: Visit) -> Response:
        number = visit.request.path_params["log"]
        with hub.database.connection() as db:
            if not (found := logs.where(db, visit.holder.team, "id = %(id)s", id=number)):
                raise NotFoundError(f"there is no log {number}")
            sounding = alarms.where(db, None, f"log = %(id)s AND {_OPEN}", id=number)
        PLACE.set(Place(True, f"/logs/{number}", found[0].origin, sounding))
        return page(replace(visit, backend=_Backend(hub, hub.copies.of(found[0]))))

    return shown


class _Backend:
    def __init__(self, hub: Hub, copy: Copy | None = None) -> None:
        self._hub, self._copy = hub, copy

    async def holder(self, token: bytes) -> Holder:
        caller = await self._hub.gate.admit(token, "read")
        return Holder(caller.name, "read", caller.team)

    def desk(self) -> Desk:
        assert self._copy
        return self._copy.desk()

    def write(self, row: object) -> NoReturn:
        raise ForbiddenError("only a sidecar can add to its log")

    order = write

    def flush(self) -> None:
        """Only a sidecar signs checkpoints."""

    def health(self) -> Health:
        return Health(None, [], None, Witnessing())


class _Sessions:
    """In the database, for all copies. Only its cookie opens one, and with it the token."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, token: bytes) -> str:
        key = _key(cookie := secrets.token_urlsafe())
        session = sessions.Session(token, time() + sessions.SECONDS)
        with self._database.connection() as db:
            db.execute("DELETE FROM sessions WHERE ends < now()")
            db.execute(
                "INSERT INTO sessions VALUES (%s, %s, to_timestamp(%s))",
                [key.name("session"), key.seal(msgspec.msgpack.encode(session)), session.ends],
            )
        return cookie

    def find(self, cookie: str) -> sessions.Session | None:
        with self._database.connection() as db:
            query = "SELECT sealed FROM sessions WHERE digest = %s AND ends > now()"
            sealed = one(db, query, (key := _key(cookie)).name("session"))
        return msgspec.msgpack.decode(key.open(sealed), type=sessions.Session) if sealed else None

    def end(self, cookie: str) -> None:
        with self._database.connection() as db:
            db.execute("DELETE FROM sessions WHERE digest = %s", [_key(cookie).name("session")])


def _key(cookie: str) -> Key:
    return Key(sha256(cookie.encode()).digest())
