"""Routes that open, close and show runs."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import structs
from pydantic import Field

from seamwitness import addresses
from seamwitness.api import shapes
from seamwitness.api.bodies import Number, RowNumber, Strict, Time
from seamwitness.api.common import Behind, Itself, Paging, answer, gives
from seamwitness.audit.view import LogView
from seamwitness.log import rows
from seamwitness.log.history import History, Run
from seamwitness.runs import charters
from seamwitness.runs.admission import AGENT_NAME, new_token, token_digest
from seamwitness.runs.standing import RunState
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1/runs", tags=["runs"])
_Decimal = Annotated[str, Field(pattern=f"^{charters.DOLLARS}$")]


class NewBudget(Strict):
    calls: RowNumber | None = None
    tokens: RowNumber | None = None
    usd: Annotated[float, Field(strict=True, ge=0, lt=10**9)] | _Decimal | None = None

    def row(self) -> rows.Budget:
        usd = f"{self.usd:.9f}".rstrip("0").rstrip(".") if isinstance(self.usd, float) else self.usd
        return rows.Budget(calls=self.calls, tokens=self.tokens, usd=usd)


class NewRun(Strict):
    agent: Annotated[str, Field(pattern=f"^{AGENT_NAME.pattern}$", description="New or known.")]
    isolated: Annotated[
        bool | None, Field(strict=True, description="Whether the proxy is its only way out.")
    ] = None
    own_report: Annotated[
        bool, Field(strict=True, description="You will post its ledger; the diff job skips it.")
    ] = False
    promise: Annotated[str | list[str] | None, Field(description="What the agent is to do.")] = None
    acceptance: Annotated[list[str], Field(description="What done looks like.")] = []
    assumptions: Annotated[list[str], Field(description="What nobody will verify.")] = []
    owner: Annotated[str | None, Field(description="The person on the hook.")] = None
    deadline: Time = None
    receipts_required: Number = 1
    parent: Annotated[str | None, Field(description="A run's id.")] = None
    budget: Annotated[NewBudget | None, Field(description="For it and its children.")] = None

    def charter(self) -> rows.Charter:
        given = self.model_dump(include=set(rows.Charter.__struct_fields__))
        if isinstance(self.promise, list):
            given["promise"] = "\n".join(self.promise) or None
        given["budget"] = self.budget and self.budget.row()
        return rows.Charter(**given)


def _shown(view: LogView, run: Run) -> shapes.Run:
    standing = view.state.signoffs.runs[run.opened.run or ""]
    return shapes.run(run, view.history(standing.agent), standing)


@router.post("", status_code=201, responses=gives(shapes.OpenedRun, 201))
def open_run(sidecar: Behind, new: NewRun, request: Request) -> Response:
    """Open a run. Give the agent its `proxy_url` as HTTPS_PROXY."""
    token = new_token()
    charter = charters.tidied(new.charter())
    done = sidecar.ask(
        m.OpenRun(new.agent, token_digest(token), new.isolated, new.own_report, charter)
    )
    own_name = request.url.hostname or "127.0.0.1"
    url = addresses.proxy_url(sidecar.settings, (new.agent, token), own_name)
    # From its first row alone, so that an agent never waits for the history to be loaded.
    opened = sidecar.state_view().row(done.row)
    assert isinstance(opened, rows.RunOpened)
    shown = shapes.run(Run(opened), History(opened.time), sidecar.state().signoffs.runs[done.run])
    run = shapes.OpenedRun(**structs.asdict(shown), proxy_url=url)
    return answer(run, 201, f"/v1/runs/{done.run}")


@router.post("/{id}/close", responses=gives(shapes.Run))
def close_run(sidecar: Itself, id: str) -> Response:
    """Close a run, cutting its exchanges that are still in flight. Closing twice is harmless.

    If the diff job judges the agent, the answer has the verdict of its closing report.
    """
    sidecar.ask(m.CloseRun(id))  # First, since its token must end even without the history.
    with sidecar.log() as view:
        agent = view.run(id).opened.agent
    if agent:
        sidecar.job.judge_now(agent)
    return get_run(sidecar, id)


@router.get("/{id}", responses=gives(shapes.Run))
def get_run(sidecar: Behind, id: str) -> Response:
    """One run, with its newest verdict and what its model calls used and cost."""
    with sidecar.log() as view:
        return answer(_shown(view, view.run(id)))


@router.get("", responses=gives(shapes.Page[shapes.Run]))
def list_runs(
    sidecar: Behind,
    paging: Paging,
    agent: str | None = None,
    state: RunState | None = None,
) -> Response:
    """Runs, oldest first."""
    with sidecar.log() as view:
        return paging.page(
            list(view.runs.values()),
            lambda run: run.opened.seq,
            lambda run: (
                (not agent or run.opened.agent == agent)
                and state in (None, view.state.signoffs.runs[run.opened.run or ""].state)
            ),
            lambda run: _shown(view, run),
        )
