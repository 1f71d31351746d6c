"""The route that gives a bundle."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from seamwitness.api import shapes
from seamwitness.api.common import Behind, gives
from seamwitness.api.reports import Time
from seamwitness.evidence import export

router = APIRouter(tags=["log"])

_EXPORTS = threading.Semaphore(4)
"""Each reads the whole log, and holds one of the threads that all routes share."""
_ZIP = "application/zip"
_RESPONSES = gives(shapes.Problem)
_RESPONSES[200] = {"content": {_ZIP: {}}}


@router.get("/v1/bundle", response_class=Response, responses=_RESPONSES)
def get_bundle(
    sidecar: Behind,
    run: str | None = None,
    agent: str | None = None,
    since: Time = None,
    until: Time = None,
    ledger: Annotated[bool, Query(description="Add the judged ledgers and the salts.")] = False,
    all_reports: Annotated[bool, Query(description="Also those that were superseded.")] = False,
    to_now: Annotated[bool, Query(description="Add the agent's later rows.")] = False,
    checkpoint: Annotated[
        list[Annotated[int, Field(ge=1)]] | None,
        Query(max_length=100, description="The size of one that the auditor will check against."),
    ] = None,
    wait_seconds: Annotated[
        int, Query(ge=0, le=120, description="For witnesses to cosign the last rows.")
    ] = export.WAIT_SECONDS,
) -> Response:
    """One file from which an auditor can check a run, or an agent's runs in a period.

    It also has the rows of the agent's other runs up to its end, and none of another agent.
    """
    wanted = export.Wanted(
        agent=agent,
        run=run,
        since=since,
        until=until,
        ledger=ledger,
        all_reports=all_reports,
        to_now=to_now,
        sizes=checkpoint or (),
        wait_seconds=wait_seconds,
        hurry=sidecar.hurry,
    )
    sidecar.store().db.close()  # 503 until the sink has opened the log.
    if not _EXPORTS.acquire(blocking=False):
        raise HTTPException(503, "too many bundles are being made", {"Retry-After": "10"})
    # Written first, so that a fault gives a problem and not half a file.
    try:
        with ExitStack() as stack:
            file = stack.enter_context(TemporaryFile())
            scope = export.export(sidecar.settings.folder, wanted, file).summary.scope
            kept = stack.pop_all()
    finally:
        _EXPORTS.release()

    def chunks() -> Iterator[bytes]:
        with kept:
            file.seek(0)
            while chunk := file.read(1 << 20):
                yield chunk

    headers = {
        "Content-Length": str(file.tell()),
        "Content-Disposition": f'attachment; filename="{scope.run or scope.agent}.zip"',
    }
    return StreamingResponse(chunks(), headers=headers, media_type=_ZIP)
