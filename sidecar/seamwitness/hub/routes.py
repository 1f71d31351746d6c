"""The routes that only a hub has."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from seamwitness.api import shapes
from seamwitness.api.bodies import Strict
from seamwitness.api.common import Paging, Shapes, answer
from seamwitness.errors import ForbiddenError, SeamwitnessError, TooLargeError
from seamwitness.fleet import protocol
from seamwitness.guards.judge import said
from seamwitness.guards.leases import Grant
from seamwitness.hub import alarms, budgets, logs, receiving, tokens
from seamwitness.hub.access import Calling
from seamwitness.hub.alarms import Alarm
from seamwitness.hub.logs import Log
from seamwitness.hub.state import Hub, TheHub
from seamwitness.hub.tokens import Caller, HubToken, MadeHubToken
from seamwitness.review.guards import UNITS, Account, spelled
from seamwitness.runs.access import NAME_PATTERN
from seamwitness.streams import read_at_most

router, probes = APIRouter(tags=["fleet"]), APIRouter()
_Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]


class Sidecar(Struct):
    log: str
    team: str
    key: str
    """Its first, as in log.vkey."""
    state: Literal["running", "stopped", "retired"]
    rows: int
    enrolled: datetime
    heard: datetime

    @classmethod
    def of(cls, log: Log) -> "Sidecar":
        return cls(log.origin, log.team, log.key, log.state, log.size, log.enrolled, log.heard)


class SharedAccount(Account):
    """`used` includes what is leased."""

    team: str
    leased: str


class NewHubToken(Strict):
    name: _Name
    role: tokens.Role
    team: Annotated[_Name | None, Field(description="Else the caller's, which may be all.")] = None


SHAPES = Shapes(
    shapes.Health,
    Sidecar,
    Alarm,
    HubToken,
    MadeHubToken,
    *(shapes.Page[Sidecar], shapes.Page[Alarm], shapes.Page[HubToken], shapes.Page[SharedAccount]),
)
gives = SHAPES.gives


@probes.get("/healthz", responses=gives(shapes.Health))
def health(hub: TheHub) -> Response:
    """200 if the database answers, else 503."""
    with hub.database.connection():
        return answer(shapes.Health("ok"))


@router.get("/v1/witness", response_class=PlainTextResponse)
def get_witness(hub: TheHub) -> Response:
    """The key with which the hub cosigns, for `verify --witness`."""
    return PlainTextResponse(hub.database.cosigner.key.vkey + "\n")


@router.get("/v1/sidecars", responses=gives(shapes.Page[Sidecar]))
def list_sidecars(hub: TheHub, caller: Calling, paging: Paging) -> Response:
    """In the order in which they joined."""
    with hub.database.connection() as db:
        later = f"id > %(after)s ORDER BY id LIMIT {paging.limit + 1}"
        found = logs.where(db, caller.team, later, after=paging.cursor)
    return paging.page(found, lambda log: log.id, bool, Sidecar.of)


@router.post("/v1/sidecars/retire", responses=gives(Sidecar))
def retire(hub: TheHub, caller: Calling, log: str) -> Response:
    """For one that is gone for good. Its rows stay, and its leases count as spent."""
    with hub.database.transaction() as db:
        found = logs.named(db, caller.team, log, "FOR UPDATE")
        db.execute("UPDATE logs SET retired = true WHERE id = %s", [found.id])
        budgets.write_off(db, found)
        for alarm in alarms.where(db, None, "log = %(id)s AND kind = 'silent'", id=found.id):
            alarms.clear(db, None, alarm.id, caller.name)
    found.retired = True
    return answer(Sidecar.of(found))


@router.get("/v1/alarms", responses=gives(shapes.Page[Alarm]))
def list_alarms(
    hub: TheHub,
    caller: Calling,
    paging: Paging,
    cleared: Annotated[bool, Query(description="Also those that were cleared.")] = False,
) -> Response:
    """Forks, rollbacks, changed rows and silent sidecars, oldest first."""
    later = f"{'' if cleared else 'cleared IS NULL AND '}alarms.id > %(after)s ORDER BY alarms.id"
    with hub.database.connection() as db:
        limit = f"LIMIT {paging.limit + 1}"
        found = alarms.where(db, caller.team, f"{later} {limit}", after=paging.cursor)
    return paging.page(found, lambda alarm: alarm.id, bool, lambda alarm: alarm)


@router.post("/v1/alarms/{id}/clear", responses=gives(Alarm))
def clear_alarm(hub: TheHub, caller: Calling, id: int) -> Response:
    """It comes again if its cause does."""
    with hub.database.transaction() as db:
        return answer(alarms.clear(db, caller.team, id, caller.name))


@router.get("/v1/budgets", responses=gives(shapes.Page[SharedAccount]))
def list_budgets(hub: TheHub, caller: Calling) -> Response:
    """The shared ones, each with the limit that a sidecar last stated."""
    return answer(shapes.Page(shared_accounts(hub, caller.team), None))


def shared_accounts(hub: Hub, team: str | None) -> list[SharedAccount]:
    found = []
    with hub.database.connection() as db:
        for its, account, *amounts in budgets.standing(db, team):
            about = account.rule, account.scope, said(account.window) if account.window else None
            for unit, limit, spent, leased in zip(UNITS, *amounts, strict=True):
                if limit is not None:
                    used = spelled(unit, spent + leased), spelled(unit, limit)
                    found.append(
                        SharedAccount(*about, unit, *used, True, its, spelled(unit, leased))
                    )
    return found


@router.post("/v1/tokens", status_code=201, responses=gives(MadeHubToken, 201))
def add_token(hub: TheHub, caller: Calling, new: NewHubToken) -> Response:
    """A team begins with its first token."""
    with hub.database.connection() as db:
        return answer(tokens.add(db, new.name, _team(caller, new.team), new.role), 201)


@router.get("/v1/tokens", responses=gives(shapes.Page[HubToken]))
def list_tokens(hub: TheHub, caller: Calling) -> Response:
    """Those in force."""
    with hub.database.connection() as db:
        return answer(shapes.Page(tokens.listed(db, caller.team), None))


@router.post("/v1/tokens/{name}/revoke", responses=gives(HubToken))
def revoke_token(hub: TheHub, caller: Calling, name: str, team: str | None = None) -> Response:
    """At once, in every copy of the hub."""
    with hub.database.connection() as db:
        return answer(tokens.revoke(db, name, _team(caller, team)))


def _team(caller: Caller, asked: str | None) -> str | None:
    if caller.team and asked not in (None, caller.team):
        raise ForbiddenError(f"the token {caller.name} is only for the team {caller.team}")
    return caller.team or asked


@router.post(protocol.PUSH)
async def push(request: Request, hub: TheHub, caller: Calling) -> Response:
    """A sidecar's rows and checkpoints. Its first push enrols it."""
    sent = await _message(request, protocol.Push)
    return _packed(await run_in_threadpool(receiving.receive, hub.database, caller.team, sent))


@router.post(protocol.LEASE)
async def lease(request: Request, hub: TheHub, caller: Calling) -> Response:
    """A sidecar draws on shared budgets."""
    asking = await _message(request, protocol.Asking)

    def draw_each() -> list[Grant]:
        with hub.database.connection() as db:
            return [budgets.draw(db, caller.team, asking, asked) for asked in asking.draws]

    return _packed(await run_in_threadpool(draw_each))


async def _message[T](request: Request, kind: type[T]) -> T:
    too_large = TooLargeError(f"a message is limited to {protocol.MAX_BYTES >> 20} MiB")
    try:
        body = await read_at_most(protocol.MAX_BYTES, request.stream(), too_large)
        return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise SeamwitnessError(f"that is not what a sidecar sends: {error}") from None


def _packed(message: Any) -> Response:
    return Response(msgspec.msgpack.encode(message), media_type=protocol.MEDIA_TYPE)
