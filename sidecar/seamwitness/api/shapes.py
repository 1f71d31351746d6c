"""What the API answers with, made from rows."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from seamwitness.hosts import authority
from seamwitness.log import history, rows
from seamwitness.log.content import Content
from seamwitness.log.exchange import Exchange as Seen


class Page[T](Struct):
    items: list[T]
    next: str | None
    """The `cursor` of the next page."""


class Problem(Struct):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str


class Health(Struct):
    status: Literal["ok"]


class Side(Struct):
    row: int
    sha256: str | None = None
    size: int | None = None


class ToolCall(Struct):
    row: int
    id: str | None
    name: str
    arguments_digest: str
    arguments: str | None
    """Masked and shortened, from the erasable content. No signature covers it."""


class Call(Struct, kw_only=True):
    api: str
    model: str | None = None
    response_id: str | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    stop_reason: str | None = None
    error: str | None = None
    tool_calls: list[ToolCall] = []
    """Those that a model asked the client to run."""
    mcp_calls: list[ToolCall] = []


class Exchange(Struct, kw_only=True):
    """A request and its response, or something that was refused."""

    id: int
    agent: str | None
    run: str | None
    time: datetime
    method: str | None
    url: str | None
    """Masked, from the erasable content."""
    status: int | None
    outcome: Literal["complete", "incomplete", "refused", "open"]
    cause: str | None
    """Why it is incomplete, or was refused."""
    count: int = 1
    """Above 1 for a flood of refusals."""
    request: Side
    response: Side | None = None
    peer: rows.Peer | None = None
    call: Call | None = None
    unparsed: str | None = None


class Run(Struct):
    id: str
    agent: str | None
    state: Literal["open", "closed"]
    opened: datetime
    opened_by: str
    closed: datetime | None
    closed_by: str | None
    report: int | None
    """The newest."""
    verdict: str | None
    ever_discrepant: bool
    """Whether any report on it had findings, also one that a later ledger superseded."""


class OpenedRun(Run):
    proxy_url: str
    """Holds the run's token, which is shown only here."""


def run(known: history.Run) -> Run:
    opened, closed = known.opened, known.closed
    newest = known.reports[-1] if known.reports else None
    return Run(
        id=opened.run or "",
        agent=opened.agent,
        state="closed" if closed else "open",
        opened=opened.time,
        opened_by=opened.by,
        closed=closed.time if closed else None,
        closed_by=closed.by if closed else None,
        report=newest.seq if newest else None,
        verdict=newest.report.verdict if newest else None,
        ever_discrepant=known.ever_discrepant,
    )


def exchange(seen: Seen | rows.Refusal, content: Content) -> Exchange:
    if isinstance(seen, rows.Refusal):
        return _refusal(seen)
    request, answer = seen.request, seen.answer
    origin = f"{request.scheme}://{authority(request.host, request.port)}"
    body = (answer.body.sha256, answer.body.size) if answer and answer.body else ()
    return Exchange(
        id=request.seq,
        agent=request.agent,
        run=request.run,
        time=request.time,
        method=request.method,
        url=content.text(request.seq) or origin,
        status=seen.status,
        outcome=seen.outcome,
        cause=seen.cause,
        request=Side(request.seq, request.body.sha256, request.body.size),
        response=Side(answer.seq, *body) if answer else None,
        peer=answer.peer if answer else None,
        call=_call(seen, content),
        unparsed=request.unparsed or (answer.unparsed if answer else None),
    )


def _refusal(row: rows.Refusal) -> Exchange:
    return Exchange(
        id=row.seq,
        agent=row.agent,
        run=row.run,
        time=row.time,
        method=row.method,
        url=authority(row.host, row.port or 0) if row.host else None,
        status=row.status,
        outcome="refused",
        cause=row.reason,
        count=row.count,
        request=Side(row.seq),
    )


def _call(seen: Seen, content: Content) -> Call | None:
    if not seen.api:
        return None

    def tool(row: rows.ToolCall | rows.McpCall, id: str | None) -> ToolCall:
        return ToolCall(row.seq, id, row.name, row.arguments.digest, content.text(row.seq))

    facts = structs.asdict(seen.call or rows.Call(api=seen.api, model=seen.request.model))
    return Call(
        **{name: value for name, value in facts.items() if name in Call.__struct_fields__},
        tool_calls=[tool(c, c.id) for _, c in sorted(seen.tool_calls.items()) if not c.partial],
        mcp_calls=[tool(c, c.tool_call_id) for c in seen.mcp_calls],
    )
