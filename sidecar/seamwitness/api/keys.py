"""Routes for the keys that sign the log."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from seamwitness.api import shapes
from seamwitness.api.common import Behind, Paging, answer, gives
from seamwitness.audit.keys import LogKey, listed
from seamwitness.sink import messages as m
from seamwitness.sink.rotation import MAX_OVERLAP_DAYS

router = APIRouter(prefix="/v1/keys", tags=["keys"])

Overlap = Annotated[
    float,
    Query(ge=0, le=MAX_OVERLAP_DAYS, description="How long the old key signs checkpoints too."),
]


@router.get("", responses=gives(shapes.Page[LogKey]))
def list_keys(sidecar: Behind, paging: Paging) -> Response:
    """The log's public keys, oldest first."""
    keys = listed(sidecar.settings.folder)
    return paging.page(keys, lambda key: key.first_row, lambda _: True, lambda key: key)


@router.post("/rotate", status_code=201, responses=gives(LogKey, 201))
def rotate_key(sidecar: Behind, overlap_days: Overlap = 7) -> Response:
    """Hand the log over to a new key. The first key still verifies everything."""
    row = sidecar.ask(m.RotateKey(overlap_days)).row
    keys = listed(sidecar.settings.folder)
    return answer(next(key for key in keys if key.first_row == row + 1), 201)


@router.post("/retire", responses=gives(shapes.Page[LogKey]))
def retire_keys(sidecar: Behind) -> Response:
    """End the overlap of every old key now, and destroy them. Gives all keys."""
    sidecar.ask(m.RetireKeys())
    return answer(shapes.Page(listed(sidecar.settings.folder), None))
