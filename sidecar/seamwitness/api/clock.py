"""The route that sets the log's time back to the machine's."""

from fastapi import APIRouter, Response

from seamwitness.api import shapes
from seamwitness.api.common import Behind, answer, gives
from seamwitness.sink import messages as m

router = APIRouter(prefix="/v1/clock", tags=["log"])


@router.post("/reset", status_code=201, responses=gives(shapes.ClockReset, 201))
def reset_clock(sidecar: Behind) -> Response:
    """Set the log's time back to the machine's, after its clock was ahead."""
    return answer(shapes.ClockReset(sidecar.ask(m.ResetClock()).row), 201)
