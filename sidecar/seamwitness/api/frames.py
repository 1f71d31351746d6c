"""Routes that show a run's frame and views, check facts against it, and address what is open."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.access import Caller
from seamwitness.api.bodies import Reason, Strict
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.review import facts, model_view, person_view, provenance, signing
from seamwitness.review.model_view import ModelView
from seamwitness.review.person_view import PersonView
from seamwitness.runs.frames import Frame
from seamwitness.runs.spot_checks import Disagreement
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1", tags=["frames"])


class NewResolution(Reason):
    item: Annotated[str, Field(min_length=1, max_length=32, description="Its id in the frame.")]


class NewSpotCheck(Reason):
    agrees: Annotated[bool, Field(strict=True, description="That the run is consistent.")]


class Fact(Strict):
    """About a `tool`, a model's reply, or a file in the workspace."""

    tool: str | None = None
    server: Annotated[str | None, Field(description="Only a call to this MCP host counts.")] = None
    arguments: Annotated[Any, Field(description="All of them.")] = None
    some_arguments: dict[str, Any] = {}
    result: Any = None
    status: Literal["ok", "error", "any"] = "ok"
    reply: Annotated[str | None, Field(description="Its whole text.")] = None
    response_id: str | None = None
    response_sha256: str | None = None
    written: Annotated[str | None, Field(description="A path that was created or changed.")] = None
    deleted: Annotated[str | None, Field(description="A path that was deleted.")] = None


@router.get("/runs/{id}/frame", responses=gives(Frame))
def get_frame(
    sidecar: Behind,
    id: str,
    as_of: Annotated[int | None, Query(description="As a receipt names it.")] = None,
) -> Response:
    """What a person reads and signs. While the run is open, it has no `digest`."""
    with sidecar.desk() as desk:
        run = desk.standing(id)
        if as_of not in (None, run.as_of, *(signed.as_of for signed in run.receipts)):
            raise NotFoundError(f"no receipt names a frame of {id} as of row {as_of}")
        return answer(desk.frame(run, as_of))


@router.get("/runs/{id}/views/person", responses=gives(PersonView))
def get_person_view(sidecar: Behind, id: str) -> Response:
    """The run in plain sentences, as its page has it."""
    with sidecar.desk() as desk:
        run = desk.standing(id)
        return answer(person_view.of(desk, run, desk.frame(run)))


@router.get("/runs/{id}/views/model", responses=gives(ModelView))
def get_model_view(sidecar: Behind, id: str) -> Response:
    """The run in a few kilobytes, for a supervising model. Never give it to the watched agent."""
    with sidecar.desk() as desk:
        return answer(model_view.of(desk, desk.standing(id)))


@router.post("/runs/{id}/provenance", responses=gives(provenance.Provenance))
def check_provenance(sidecar: Behind, id: str, fact: Fact) -> Response:
    """Whether the run's rows back a fact. Only `backed` should pass a gate. Nothing is recorded."""
    asked = facts.Fact(**{name: getattr(fact, name) for name in fact.model_fields_set})
    with sidecar.desk() as desk:
        run, terms = desk.standing(id), sidecar.settings.terms()
        return answer(provenance.check(desk, run, asked, terms, sidecar.log))


@router.post("/runs/{id}/resolutions", status_code=201, responses=gives(shapes.Written, 201))
def resolve(sidecar: Behind, caller: Caller, id: str, new: NewResolution) -> Response:
    """Address an assumption, a finding or a gap in the run's frame. The verdict stays."""
    row = rows.Resolution(of=id, token=caller, **new.model_dump())
    with sidecar.desk() as desk:
        signing.check_resolution(desk, row)
    return answer(shapes.Written(sidecar.ask(m.SignOff(row)).row), 201)


@router.get("/spot-checks", responses=gives(shapes.Page[shapes.Queued]))
def list_spot_checks(sidecar: Behind, paging: Paging) -> Response:
    """The consistent runs that were drawn and wait for a person, oldest first."""
    runs = list(sidecar.state().signoffs.runs.values())
    return paging.page(
        runs,
        lambda run: run.first_row,
        lambda run: run.awaits_spot_check,
        lambda run: shapes.Queued(run.id, run.agent, run.owner, run.opened),
    )


@router.get("/spot-checks/rate", responses=gives(Disagreement))
def get_disagreement(sidecar: Behind) -> Response:
    """How often people disagreed with the verdict `consistent`, and its 95% interval."""
    with sidecar.state_view().held() as replay:
        return answer(replay.state.signoffs.disagreement())


@router.post("/runs/{id}/spot-check", status_code=201, responses=gives(shapes.Written, 201))
def spot_check(sidecar: Behind, caller: Caller, id: str, new: NewSpotCheck) -> Response:
    """Say whether you agree that a queued run is consistent."""
    row = rows.SpotCheck(of=id, token=caller, **new.model_dump())
    return answer(shapes.Written(sidecar.ask(m.SignOff(row)).row), 201)
