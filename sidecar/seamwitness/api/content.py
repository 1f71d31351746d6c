"""Routes that check, give and erase content."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import StreamingResponse

from seamwitness.api.common import Behind, Reader, answer, gives
from seamwitness.audit import erasing
from seamwitness.audit.inspection import Inspection, Inspector
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1", tags=["content"])

Why = Annotated[str | None, Query(max_length=500, description="For the signed row.")]
Unjudged = Annotated[bool, Query(description="Also a run that has no report yet.")]

_BYTES = "application/octet-stream"
_NEVER_RENDERED = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
}


@router.get("/exchanges/{id}/content", responses=gives(Inspection))
def check_content(sidecar: Behind, id: int) -> Response:
    """What is kept of an exchange, each part checked against its signed digest."""
    return answer(_inspector(sidecar, id).inspect())


@router.get(
    "/exchanges/{id}/bodies/{part}",
    response_class=Response,
    responses=gives(Inspection) | {200: {"content": {_BYTES: {"schema": {"type": "string"}}}}},
)
def get_body(
    sidecar: Behind,
    id: int,
    part: Annotated[str, Path(description="`request`, `response` or a message's number.")],
) -> Response:
    """A whole body, not masked, once it was checked. `Seamwitness-Check` is `matches` or `cut`."""
    inspector = _inspector(sidecar, id)
    body, check = inspector.readable(part)
    headers = {
        "Content-Disposition": f'attachment; filename="{id}-{body.part}.bin"',
        "Seamwitness-Check": check.status,
    }
    return StreamingResponse(inspector.read(body), 200, headers | _NEVER_RENDERED, _BYTES)


@router.post("/runs/{id}/erase", responses=gives(erasing.Erased))
def erase_run(sidecar: Behind, id: str, why: Why = None, unjudged: Unjudged = False) -> Response:
    """Erase a closed run's content for good. Its rows stay, and a signed row says so."""
    with sidecar.log() as view:
        retained = view.state.retained
    return answer(erasing.erase_run(sidecar.ask, retained, m.Erase(id, why, unjudged)))


@router.post("/agents/{name}/erase", responses=gives(erasing.Erased))
def erase_agent(
    sidecar: Behind, name: str, why: Why = None, unjudged: Unjudged = False
) -> Response:
    """Erase the content of all of an agent's runs, and its own salt."""
    with sidecar.log() as view:
        retained = view.state.retained
    return answer(erasing.erase_agent(sidecar.ask, retained, m.EraseSalt(name, why), unjudged))


def _inspector(sidecar: Reader, id: int) -> Inspector:
    with sidecar.log() as view:
        return Inspector(view, view.exchange(id))
