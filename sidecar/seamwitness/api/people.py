"""Routes for who may sign receipts, and who owns an agent's runs."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import Number, Strict, Time
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.log import rows
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1", tags=["people"])


class NewGrant(Strict):
    person: str
    key: Annotated[str, Field(description="An SSH public key, or a passkey's line.")]
    agent: Annotated[str | None, Field(description="Null for all agents.")] = None
    expires: Time = None


class Assignment(Strict):
    owner: str | None = None
    sign_off_seconds: Number | None = None


@router.post("/grants", status_code=201, responses=gives(shapes.Grant, 201))
def add_grant(sidecar: Behind, caller: Caller, new: NewGrant) -> Response:
    """Let a person sign receipts with a key."""
    done = sidecar.ask(m.SignOff(rows.Grant(token=caller, **new.model_dump())))
    row = sidecar.state_view().row(done.row)
    assert isinstance(row, rows.Grant)
    return answer(shapes.grant(row), 201)


@router.get("/grants", responses=gives(shapes.Page[shapes.Grant]))
def list_grants(sidecar: Behind, paging: Paging) -> Response:
    """The grants that are not revoked, oldest first."""
    grants = list(sidecar.state().signoffs.people.grants.values())
    return paging.page(grants, lambda grant: grant.seq, lambda _: True, shapes.grant)


@router.post("/grants/{row}/revoke", responses=gives(shapes.Written))
def revoke_grant(sidecar: Behind, caller: Caller, row: int) -> Response:
    """Revoke a grant. The receipts that it has signed stay valid."""
    revoked = rows.GrantRevoked(grant=sidecar.state().signoffs.people.find(row).seq, token=caller)
    return answer(shapes.Written(sidecar.ask(m.SignOff(revoked)).row))


@router.post("/agents/{name}/assign", responses=gives(shapes.Written))
def assign_agent(sidecar: Behind, caller: Caller, name: str, new: Assignment) -> Response:
    """Set the owner and the time for sign-off that an agent's later runs inherit."""
    row = rows.AgentAssigned(agent=name, token=caller, **new.model_dump())
    return answer(shapes.Written(sidecar.ask(m.SignOff(row)).row))
