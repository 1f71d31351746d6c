"""Routes that make and show reports."""

import time
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec.structs import replace
from pydantic import BeforeValidator
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from seamwitness import ledgers
from seamwitness.api import shapes
from seamwitness.api.common import Behind, Paging, Reader, answer, gives
from seamwitness.audit import outputs, recording
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.log.report import Report, Scope, Terms
from seamwitness.log.rows import ReportHead
from seamwitness.settings import comma_separated
from seamwitness.times import parse_time

router = APIRouter(prefix="/v1/reports", tags=["reports"])

Time = Annotated[
    Annotated[datetime, BeforeValidator(parse_time)] | None, Query(description="RFC 3339.")
]
Subjects = Annotated[
    list[Literal["llm", "tool", "mcp", "http"]] | None,
    BeforeValidator(comma_separated),
    Query(description="What the ledger must report, separated by commas."),
]
Form = Annotated[outputs.FormName, Query(alias="as", description="The form of the answer.")]
_FILE = {"type": "string", "format": "binary"}
_LEDGER = {
    "description": "A ledger in any of its forms, or several as multipart. None counts as empty.",
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "additionalProperties": _FILE}},
    },
}


def _gives_report(status: int) -> dict[int | str, dict[str, Any]]:
    responses = gives(Report, status)
    for form in outputs.FORMS.values():
        responses[status]["content"].setdefault(form.media_type, {"schema": {"type": "string"}})
    return responses


def _answer_as(form: outputs.FormName, report: Report, status: int = 200) -> Response:
    if form == "json":
        return answer(report, status)
    # A browser must not take an agent's text for a page.
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(outputs.render(report, form), status, headers, outputs.FORMS[form].media_type)


@router.post(
    "", status_code=201, responses=_gives_report(201), openapi_extra={"requestBody": _LEDGER}
)
async def make_report(
    sidecar: Behind,
    request: Request,
    agent: str | None = None,
    run: str | None = None,
    since: Time = None,
    until: Time = None,
    must_report: Subjects = None,
    format: str | None = None,
    form: Form = "json",
) -> Response:
    """Compare a ledger with the log, and record the report. The body is the ledger."""
    began, terms = time.monotonic(), sidecar.settings.terms()
    terms = replace(terms, must_report=[*(must_report or terms.must_report)])

    def scope() -> Scope:
        with sidecar.log() as view:
            return view.scope(agent, run, since, until)

    found = await run_in_threadpool(scope)
    sources = ledgers.Sources(await _files(request))
    report = await run_in_threadpool(_judge, sidecar, sources, format, found, terms, began)
    response = await run_in_threadpool(_answer_as, form, report, 201)
    response.headers["Location"] = f"/v1/reports/{report.id}"
    return response


def _judge(
    sidecar: Reader,
    sources: ledgers.Sources,
    format: str | None,
    scope: Scope,
    terms: Terms,
    began: float,
) -> Report:
    folder, format = sidecar.settings.folder, format or sidecar.settings.format
    ledger = ledgers.read(sources, format=format, columns=terms.columns, strict=True)
    return recording.judge(folder, sidecar.view(), sources, ledger, terms, began, scope)


async def _files(request: Request) -> list[ledgers.Source]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        data = b"".join([chunk async for chunk in _limited(request)])
        return [ledgers.Source("ledger", data)] if data else []
    try:
        parser = MultiPartParser(request.headers, _limited(request))
        parser.spool_max_size = ledgers.MAX_LEDGER_BYTES  # Or it would go to a temporary file.
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise SeamwitnessError(f"the multipart body is malformed: {error}") from None
    try:
        files = []
        for name, part in form.multi_items():
            if not isinstance(part, UploadFile):
                raise SeamwitnessError(f"part {name!r} is not a file; with curl, use -F name=@FILE")
            files.append(ledgers.Source(part.filename or name, await part.read()))
        return files
    finally:
        await form.close()


async def _limited(request: Request) -> AsyncGenerator[bytes]:
    too_large = TooLargeError("a ledger is limited to 1 GiB")
    if int(request.headers.get("content-length", 0)) > ledgers.MAX_LEDGER_BYTES:
        raise too_large
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > ledgers.MAX_LEDGER_BYTES:
            raise too_large
        yield chunk


@router.get("", responses=gives(shapes.Page[Report]))
def list_reports(
    sidecar: Behind,
    paging: Paging,
    agent: str | None = None,
    run: str | None = None,
    verdict: Literal["consistent", "discrepant", "unknown"] | None = None,
    since: Time = None,
    latest: Annotated[bool, Query(description="Leave out those that were superseded.")] = False,
) -> Response:
    """Reports, the diff job's own included, oldest first."""
    with sidecar.log() as view:
        superseded = {head.report.supersedes for head in view.reports} if latest else set()

        def wanted(head: ReportHead) -> bool:
            return (
                (not agent or head.agent == agent)
                and (not run or head.report.scope.run == run)
                and verdict in (None, head.report.verdict)
                and not (since and head.time < since)
                and head.seq not in superseded
            )

        return paging.page(view.reports, lambda h: h.seq, wanted, lambda h: view.report(h.seq))


@router.get("/{id}", responses=_gives_report(200))
def get_report(sidecar: Behind, id: int, form: Form = "json") -> Response:
    """One report, read back from its signed rows."""
    with sidecar.log() as view:
        report = view.report(id)
    return _answer_as(form, report)
