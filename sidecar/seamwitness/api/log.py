"""Routes that read the log."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from seamwitness.api import exchanges, shapes
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.audit.view import LogView
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange

router = APIRouter(tags=["log"])


def _first_row(seen: Exchange | rows.Refusal) -> rows.Row:
    return seen if isinstance(seen, rows.Refusal) else seen.request


def shown(view: LogView, seen: Exchange | rows.Refusal) -> exchanges.Exchange:
    if isinstance(seen, rows.Refusal):
        return exchanges.refusal(seen)
    return exchanges.exchange(seen, view.content, view.history(seen.request.agent or "").mcp)


@router.get("/v1/exchanges", responses=gives(shapes.Page[exchanges.Exchange]))
def list_exchanges(
    sidecar: Behind, paging: Paging, agent: str | None = None, run: str | None = None
) -> Response:
    """Exchanges and refusals, oldest first."""

    def wanted(seen: Exchange | rows.Refusal) -> bool:
        row = _first_row(seen)
        return (not agent or row.agent == agent) and (not run or row.run == run)

    with sidecar.log() as view:
        return paging.page(
            view.traffic,
            lambda seen: _first_row(seen).seq,
            wanted,
            lambda seen: shown(view, seen),
        )


@router.get("/v1/exchanges/{id}", responses=gives(exchanges.Exchange))
def get_exchange(sidecar: Behind, id: int) -> Response:
    """One exchange or refusal, by the number of its first row."""
    with sidecar.log() as view:
        return answer(shown(view, view.exchange(id)))


@router.get("/v1/exchanges/{id}/results", responses=gives(shapes.Page[exchanges.BatchResult]))
def list_results(sidecar: Behind, paging: Paging, id: int) -> Response:
    """The results of a batch that this exchange fetched. Each is a model call."""
    with sidecar.log() as view:
        seen = view.exchange(id)
        return paging.page(
            seen.results if isinstance(seen, Exchange) else [],
            lambda item: item.id,
            lambda _: True,
            lambda item: exchanges.batch_result(item, view.content),
        )


@router.get("/v1/checkpoint", response_class=PlainTextResponse)
def get_checkpoint(sidecar: Behind) -> Response:
    """The newest checkpoint. Keep it elsewhere, and `verify --checkpoint` catches a cut log."""
    sidecar.flush()
    return PlainTextResponse(sidecar.state_view().newest_checkpoint())
