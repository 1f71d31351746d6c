"""Routes that read the log."""

from bisect import bisect_left
from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from seamwitness.api import shapes
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.errors import NotFoundError, SinkDownError
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.sink import messages as m

router = APIRouter(tags=["log"])


def _first_row(seen: Exchange | rows.Refusal) -> rows.Row:
    return seen if isinstance(seen, rows.Refusal) else seen.request


@router.get("/v1/exchanges", responses=gives(shapes.Page[shapes.Exchange]))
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
            lambda seen: shapes.exchange(seen, view.content),
        )


@router.get("/v1/exchanges/{id}", responses=gives(shapes.Exchange))
def get_exchange(sidecar: Behind, id: int) -> Response:
    """One exchange or refusal, by the number of its first row."""
    with sidecar.log() as view:
        at = bisect_left(view.traffic, id, key=lambda seen: _first_row(seen).seq)
        if at < len(view.traffic) and _first_row(view.traffic[at]).seq == id:
            return answer(shapes.exchange(view.traffic[at], view.content))
    raise NotFoundError(f"there is no exchange {id}")


@router.get("/v1/checkpoint", response_class=PlainTextResponse)
def get_checkpoint(sidecar: Behind) -> Response:
    """The newest checkpoint. Keep it elsewhere, and `verify --checkpoint` catches a cut log."""
    with suppress(SinkDownError):
        sidecar.ask(m.Flush())
    with sidecar.log() as view:
        return PlainTextResponse(view.store.newest_checkpoint())
