"""Routes for the guards: the policy and its budgets, holds, effects, pins and the stop switch."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import Reason, Strict
from seamwitness.api.common import Behind, Paging, Reader, answer, gives
from seamwitness.log import rows
from seamwitness.review import guards
from seamwitness.review.desk import Desk
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1", tags=["guards"])
_WRITTEN = gives(shapes.Written)
RowId = Annotated[int, Path(ge=0, le=2**53)]


class Word(Strict):
    by: Annotated[
        str | None, Field(min_length=1, max_length=100, description="Else the token's name.")
    ] = None
    why: Annotated[str | None, Field(min_length=1, max_length=500)] = None


class Whom(Word):
    agent: Annotated[
        str | None, Field(min_length=1, max_length=64, description="Null for all agents.")
    ]


class Acceptance(Word):
    digest: Annotated[str, Field(max_length=64, description="Of the surface that you read.")]


class NewSettlement(Reason):
    outcome: Literal["acknowledged", "confirmed", "not_done"]


@router.get("/policy", responses=gives(guards.Status))
def policy(sidecar: Behind) -> Response:
    """The policy in force. If an edit was rejected, `problem` says why."""
    with sidecar.desk() as desk:
        return answer(guards.status(desk))


@router.get("/budgets", responses=gives(shapes.Page[guards.Account]))
def budgets(sidecar: Behind, paging: Paging) -> Response:
    """Each limit that has been drawn on, with how much."""
    return _by_position(sidecar, paging, guards.accounts)


@router.get("/decisions", responses=gives(shapes.Page[guards.Decision]))
def decisions(
    sidecar: Behind,
    paging: Paging,
    agent: str | None = None,
    run: str | None = None,
    rule: str | None = None,
    outcome: Literal["allowed", "refused", "held", "observed"] | None = None,
) -> Response:
    """Decisions, oldest first. A request that simply passed has a `passage` instead."""
    asked = {"agent": agent, "run": run, "rule": rule, "outcome": outcome}.items()
    with sidecar.log() as view:
        if agent or run:
            view.scope(agent, run)
        return paging.page(
            view.decisions,
            lambda row: row.seq,
            lambda row: all(not value or getattr(row, name) == value for name, value in asked),
            guards.Decision.of,
        )


@router.get("/holds", responses=gives(shapes.Page[guards.Hold]))
def holds(sidecar: Behind, paging: Paging) -> Response:
    """The actions that wait for a person, and the approvals that are yet to be used."""
    with sidecar.desk() as desk:
        return paging.page(guards.holds(desk), lambda one: one.id, bool, lambda one: one)


@router.get("/holds/{id}", responses=gives(guards.HoldInFull))
def hold(sidecar: Behind, id: RowId) -> Response:
    """A hold, with exactly what will be sent. Its body is not masked."""
    with sidecar.desk() as desk:
        return answer(guards.hold(desk, id))


@router.post("/holds/{id}/approve", responses=_WRITTEN)
def approve(sidecar: Behind, caller: Caller, id: RowId, word: Word | None = None) -> Response:
    """Let those bytes pass, once."""
    with sidecar.desk() as desk:
        guards.hold(desk, id)
    return _order(sidecar, caller, rows.HoldAnswer(hold=id, outcome="approved"), word)


@router.post("/holds/{id}/deny", responses=_WRITTEN)
def deny(sidecar: Behind, caller: Caller, id: RowId, word: Word | None = None) -> Response:
    """Refuse it, or withdraw an approval that is not used yet. The agent is told `why`."""
    return _order(sidecar, caller, rows.HoldAnswer(hold=id, outcome="denied"), word)


@router.get("/effects", responses=gives(shapes.Page[guards.Effect]))
def effects(
    sidecar: Behind, paging: Paging, state: Literal["in_doubt", "acknowledged"] | None = None
) -> Response:
    """The effects of which nobody has said that they happened, or that they did not."""
    with sidecar.desk() as desk:
        found = guards.effects(desk)
    return paging.page(found, lambda e: e.id, lambda e: state in (None, e.state), lambda e: e)


@router.post("/effects/{id}/settle", responses=_WRITTEN)
def settle(sidecar: Behind, caller: Caller, id: RowId, new: NewSettlement) -> Response:
    """Say what came of an effect. One that is only `acknowledged` stays listed."""
    return _order(sidecar, caller, rows.Settlement(effect=id, outcome=new.outcome), new)


@router.get("/pins", responses=gives(shapes.Page[guards.Pin]))
def pins(sidecar: Behind, paging: Paging) -> Response:
    """The MCP servers that have a pin, or wait for one."""
    return _by_position(sidecar, paging, guards.pins)


@router.get("/pins/{id}", responses=gives(guards.PinInFull))
def pin(sidecar: Behind, id: str) -> Response:
    """A pin, with its changes as a diff."""
    with sidecar.desk() as desk:
        return answer(guards.pin(desk, id))


@router.post("/pins/{id}/accept", responses=_WRITTEN)
def accept(sidecar: Behind, caller: Caller, id: str, word: Acceptance) -> Response:
    """Pin what the server last showed, if that still has this digest. Its hints then count."""
    return _order(sidecar, caller, rows.Pin(server=id, action="accept", digest=word.digest), word)


@router.post("/pins/{id}/keep", responses=_WRITTEN)
def keep(sidecar: Behind, caller: Caller, id: str, word: Word | None = None) -> Response:
    """Drop the changes and keep the old pin. Calls pass until the server shows a change again."""
    return _order(sidecar, caller, rows.Pin(server=id, action="keep"), word)


@router.post("/pins/{id}/forget", responses=_WRITTEN)
def forget(sidecar: Behind, caller: Caller, id: str, word: Word | None = None) -> Response:
    """Drop the pin, and erase its text."""
    return _order(sidecar, caller, rows.Pin(server=id, action="forget"), word)


@router.get("/stops", responses=gives(shapes.Page[guards.Stop]))
def stops(sidecar: Behind, paging: Paging) -> Response:
    """The stops that are on."""
    with sidecar.desk() as desk:
        return paging.page(guards.stops(desk), lambda one: one.id, bool, lambda one: one)


@router.post("/stop", responses=_WRITTEN)
def stop(sidecar: Behind, caller: Caller, whom: Whom) -> Response:
    """Cut an agent's running exchanges, or all agents', and refuse all new ones."""
    return _order(sidecar, caller, rows.Switch(stopped=True, agent=whom.agent), whom)


@router.post("/resume", responses=_WRITTEN)
def resume(sidecar: Behind, caller: Caller, whom: Whom) -> Response:
    """End that stop. An agent's own and the one for all are apart."""
    return _order(sidecar, caller, rows.Switch(stopped=False, agent=whom.agent), whom)


def _by_position(
    sidecar: Reader, paging: Paging, listed: Callable[[Desk], Sequence[object]]
) -> Response:
    with sidecar.desk() as desk:
        found = list(enumerate(listed(desk)))
    return paging.page(found, lambda one: one[0], bool, lambda one: one[1])


def _order(sidecar: Reader, caller: str, row: m.OrderRow, word: Word | Reason | None) -> Response:
    word = word or Word()
    row.by, row.why, row.token = word.by or caller, word.why, caller
    return answer(shapes.Written(sidecar.ask(m.GiveOrder(row)).row))
