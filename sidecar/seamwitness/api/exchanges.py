"""What the API shows of an exchange, made from rows."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from seamwitness.hosts import authority
from seamwitness.log import mcp_calls, rows
from seamwitness.log.content import Content
from seamwitness.log.exchange import Exchange as Seen
from seamwitness.log.exchange import MessageCounts
from seamwitness.review.guards import Decision

MAX_LISTED = 256
"""Of what a socket or a standing stream may gather without end, the newest are listed."""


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


class McpCall(ToolCall):
    outcome: mcp_calls.Outcome
    code: int | None
    """Of an `rpc_error`."""
    result_row: int | None
    """The row of its answer, which may be in another exchange."""
    continues: int | None
    """The row of the round before, which asked for input."""
    repeats: int | None
    """The row where the agent's side first recorded the same message."""


class McpAsk(Struct):
    row: int
    method: str


class ToolResult(Struct):
    row: int
    id: str | None
    name: str | None
    digest: str
    error: bool | None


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
    extra_usage: list[rows.Usage] = []
    units: dict[str, int] = {}
    service_tier: str | None = None
    cost: rows.Cost | None = None
    """None: unknown."""
    stop_reason: str | None = None
    error: str | None = None
    batch: rows.Batch | None = None
    tools_digest: str | None = None
    """Of the tools that the request offered."""
    tool_count: int | None = None
    tool_calls: list[ToolCall] = []
    """Those that a model asked the client to run."""
    provider_tools: dict[str, int] = {}
    mcp_method: str | None = None
    mcp_calls: list[McpCall] = []
    mcp_asks: list[McpAsk] = []
    """What the server asked of the client; the last 256."""


class Exchange(Struct, kw_only=True):
    """A request and its response, or something that was refused."""

    id: int
    agent: str | None
    run: str | None
    observer: str
    """`agent` for what was recorded on the agent's own side."""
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
    tool_results: list[ToolResult] = []
    """Those that it sent back to a model and that were new to the run; the last 256."""
    unparsed: str | None = None
    repeats: int | None = None
    """The first exchange of the response that this one fetched again."""
    socket: int | None = None
    """For a call on a WebSocket: the exchange of that socket."""
    messages: MessageCounts | None = None
    """Those outside any call's request and response."""
    results: int = 0
    """How many of a batch's results it fetched. They have a route of their own."""
    passage: rows.Passage | None = None
    """The terms on which the guards let its request pass."""
    decisions: list[Decision] = []


class BatchResult(Struct, kw_only=True):
    id: int
    status: int | None
    response: Side | None
    call: Call | None
    unparsed: str | None
    repeats: int | None
    """The id that it had when it was first fetched."""


def exchange(seen: Seen, content: Content, mcp: mcp_calls.McpCalls) -> Exchange:
    request, answer = seen.request, seen.answer
    origin = f"{request.scheme}://{authority(request.host, request.port)}"
    if call := _call(seen, content):
        call.tools_digest, call.tool_count = request.tools, request.tool_count
        call.mcp_method = request.mcp_method
        call.mcp_calls = [_mcp_call(mcp.rounds[row.seq], content) for row in seen.mcp_calls]
        call.mcp_asks = [McpAsk(row.seq, row.method) for row in seen.mcp_asks[-MAX_LISTED:]]
    return Exchange(
        id=request.seq,
        agent=request.agent,
        run=request.run,
        observer=request.observer,
        time=request.time,
        method=request.method,
        url=content.text(request.seq) or origin,
        status=seen.status,
        outcome=seen.outcome,
        cause=seen.cause,
        request=Side(request.seq, seen.request_body.sha256, seen.request_body.size),
        response=_response(answer),
        peer=answer.peer if answer else None,
        call=call,
        tool_results=[
            ToolResult(carrier.seq, result.id, result.name, result.digest, result.error)
            for carrier in seen.tool_results[-MAX_LISTED:]
            for result in carrier.results
        ][-MAX_LISTED:],
        unparsed=seen.unparsed,
        repeats=seen.repeats.id if seen.repeats else None,
        socket=request.socket,
        messages=seen.messages,
        results=len(seen.results),
        passage=request.passage,
        decisions=[*map(Decision.of, seen.decisions)],
    )


def batch_result(item: Seen, content: Content) -> BatchResult:
    return BatchResult(
        id=item.id,
        status=item.status,
        response=_response(item.answer),
        call=_call(item, content),
        unparsed=item.unparsed,
        repeats=item.repeats.id if item.repeats else None,
    )


def refusal(row: rows.Refusal) -> Exchange:
    return Exchange(
        id=row.seq,
        agent=row.agent,
        run=row.run,
        observer=row.observer,
        time=row.time,
        method=row.method,
        url=authority(row.host, row.port or 0) if row.host else None,
        status=row.status,
        outcome="refused",
        cause=row.reason,
        count=row.count,
        request=Side(row.seq),
    )


def _response(answer: rows.Answer | None) -> Side | None:
    body = (answer.body.sha256, answer.body.size) if answer and answer.body else ()
    return Side(answer.seq, *body) if answer else None


def _call(seen: Seen, content: Content) -> Call | None:
    if not seen.api:
        return None
    facts = structs.asdict(seen.call or rows.Call(api=seen.api, model=seen.request.model))
    return Call(
        **{name: value for name, value in facts.items() if name in Call.__struct_fields__},
        tool_calls=[
            ToolCall(row.seq, row.id, row.name, row.arguments.digest, content.text(row.seq))
            for _, row in sorted(seen.tool_calls.items())
            if not row.partial
        ],
    )


def _mcp_call(round: mcp_calls.Round, content: Content) -> McpCall:
    row, latest = round.call, (round.repeats or round).recorded_again or round
    result = latest.result
    return McpCall(
        row=row.seq,
        id=row.tool_call_id,
        name=row.name,
        arguments_digest=row.arguments.digest,
        arguments=content.text(row.seq),
        outcome=latest.outcome,
        code=result.code if result else None,
        result_row=result.seq if result else None,
        continues=round.previous.call.seq if round.previous else None,
        repeats=round.repeats.call.seq if round.repeats else None,
    )
