"""Routes for the operator's rules and acknowledgements."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import Number, Reason, Strict
from seamwitness.api.common import Behind, Paging, Reader, answer, gives
from seamwitness.audit import ruling
from seamwitness.log import rows
from seamwitness.log.report import FindingKind, Subject
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1", tags=["rulings"])


_FINDING = r"^ *[0-9a-fA-F]{16} *$"
Text = Annotated[str, Field(max_length=1000)]


class NewQuirk(Strict):
    kind: FindingKind | None = None
    subject: Subject | None = None
    name: Text | None = None
    field: Text | None = None
    arguments: list[Text] = []
    max_output_tokens: Number | None = None
    max_difference: Number | None = None
    gap: Text | None = None


class NewRule(Reason):
    name: Text
    agent: Annotated[Text | None, Field(description="Null for all agents.")]
    cap: Annotated[Number, Field(description="How often it applies in a run.")]
    match: NewQuirk


class NewAcknowledgement(Reason):
    finding: Annotated[str, Field(pattern=_FINDING, description="Its id.")]
    agent: Annotated[Text | None, Field(description="Needed if no recorded report has it.")] = None


@router.post("/rules", status_code=201, responses=gives(shapes.Rule, 201))
def add_rule(sidecar: Behind, caller: Caller, new: NewRule) -> Response:
    """Add a rule, which excuses a client's quirk up to a cap for each run."""
    match = rows.Quirk(**new.match.model_dump())
    row = rows.Rule(**new.model_dump(exclude={"match"}), match=match)
    return answer(shapes.rule(_write(sidecar, caller, row)), 201)


@router.get("/rules", responses=gives(shapes.Page[shapes.Rule]))
def list_rules(sidecar: Behind, paging: Paging, agent: str | None = None) -> Response:
    """The rules in force, oldest first. With `agent`, those that apply to it."""
    rules = list(sidecar.state().rulings.rules.values())
    return paging.page(
        rules, lambda r: r.seq, lambda r: not agent or r.agent in (None, agent), shapes.rule
    )


@router.post("/rules/{name}/remove", responses=gives(shapes.Ruling))
def remove_rule(sidecar: Behind, caller: Caller, name: str, reason: Reason) -> Response:
    """Remove a rule. What it excused stands again."""
    with sidecar.log() as view:
        row = ruling.removal(view, name, reason.by, reason.why)
    return answer(shapes.ruling(_write(sidecar, caller, row)))


@router.post("/acknowledgements", status_code=201, responses=gives(shapes.Acknowledgement, 201))
def acknowledge(sidecar: Behind, caller: Caller, new: NewAcknowledgement) -> Response:
    """Accept a finding. Reports still show it, and are no longer discrepant for it."""
    with sidecar.log() as view:
        row = ruling.acknowledgement(view, new.finding, new.agent, new.by, new.why)
    return answer(shapes.acknowledgement(_write(sidecar, caller, row)), 201)


@router.get("/acknowledgements", responses=gives(shapes.Page[shapes.Acknowledgement]))
def list_acknowledgements(sidecar: Behind, paging: Paging, agent: str | None = None) -> Response:
    """The acknowledgements in force, oldest first."""
    found = list(sidecar.state().rulings.acknowledgements.values())
    return paging.page(
        found, lambda a: a.seq, lambda a: not agent or a.agent == agent, shapes.acknowledgement
    )


@router.post("/acknowledgements/{finding}/remove", responses=gives(shapes.Ruling))
def remove_acknowledgement(
    sidecar: Behind, caller: Caller, finding: str, reason: Reason
) -> Response:
    """Withdraw an acknowledgement. The finding stands again."""
    with sidecar.log() as view:
        row = ruling.retraction(view, finding, reason.by, reason.why)
    return answer(shapes.ruling(_write(sidecar, caller, row)))


def _write[T: (rows.Rule, rows.Acknowledgement, rows.Withdrawal)](
    sidecar: Reader, caller: str, row: T
) -> T:
    row.token = caller
    row.seq = sidecar.ask(m.AddRuling(row)).row
    return row
