"""Routes that prove a row to be in the log, and one checkpoint to extend another."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from seamwitness.api import shapes
from seamwitness.api.common import Behind, Reader, answer, gives
from seamwitness.errors import NotFoundError
from seamwitness.log.notes import row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store

router = APIRouter(tags=["log"])

_LARGEST = 2**63 - 1
Size = Annotated[
    int | None, Query(ge=1, le=_LARGEST, description="That of a checkpoint; else the newest.")
]


@contextmanager
def _at_checkpoint(sidecar: Reader, size: int | None) -> Iterator[tuple[Store, int, str]]:
    if size is None:
        sidecar.flush()
    store = sidecar.store()
    with closing(store.db):
        if not (found := store.checkpoint(size)):
            raise NotFoundError(f"the log has no checkpoint of {size or 'any number of'} rows")
        yield store, found[0], found[1].decode(errors="replace")


def _spelled(hashes: list[bytes]) -> list[str]:
    return [b64encode(own).decode() for own in hashes]


@router.get("/v1/proofs/inclusion", responses=gives(shapes.Inclusion, 200, "text/plain"))
def prove_inclusion(
    sidecar: Behind,
    row: Annotated[int, Query(ge=0, le=_LARGEST)],
    size: Size = None,
    form: Annotated[Literal["json", "tlog-proof"], Query(alias="as")] = "json",
) -> Response:
    """A signed row, and the proof that a checkpoint covers it."""
    with _at_checkpoint(sidecar, size) as (store, size, checkpoint):
        if row >= size:
            raise NotFoundError(f"the checkpoint of {size} rows has no row {row}")
        hashes = _spelled(Proofs(store).inclusion(row, size))
        _, body, signature = next(store.rows(row, 1))
    if form == "tlog-proof":
        lines = ["c2sp.org/tlog-proof@v1", f"index {row}", *hashes, "", checkpoint]
        return PlainTextResponse("\n".join(lines))
    note = row_note(body, signature).decode(errors="replace")
    return answer(shapes.Inclusion(row, note, size, hashes, checkpoint))


@router.get("/v1/proofs/consistency", responses=gives(shapes.Consistency))
def prove_consistency(
    sidecar: Behind, old: Annotated[int, Query(ge=1, le=_LARGEST)], size: Size = None
) -> Response:
    """The proof that a checkpoint extends the log's first `old` rows."""
    with _at_checkpoint(sidecar, size) as (store, size, checkpoint):
        if old > size:
            raise NotFoundError(
                f"a checkpoint of {size} rows cannot extend one of {old}; if this is the newest"
                " and you hold the other, the log was cut or rolled back"
            )
        hashes = _spelled(Proofs(store).consistency(old, size))
    return answer(shapes.Consistency(old, size, hashes, checkpoint))
