"""Joins the spans of tools that ran, and of MCP calls, with the calls that replies asked for."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable

from seamwitness.ledgers import tool_names
from seamwitness.ledgers.claims import Account, Claim, McpClaim, ToolClaim
from seamwitness.ledgers.otel import mcp, stacking
from seamwitness.ledgers.otel.signals import Signal


def around(
    replies: list[Account],
    runs: list[tuple[Signal, ToolClaim]],
    served: list[tuple[Signal, McpClaim]],
) -> list[Account]:
    """The MCP calls come first, so that a merged claim is held against its server's answer."""
    calls = mcp.once(served)
    by_trace = {span.trace: run for span, run in runs if span.trace}
    # A tool that another tool's code calls was asked for by no model.
    runs = [(span, run) for span, run in runs if run.tool_call_id or span.parent not in by_trace]
    asked = [c for account in replies for c in account.claims if isinstance(c, ToolClaim)]
    ran = [
        Account(kind=f"otel {writer} runs", must_report=(), claims=_joined(own, asked))
        for writer, own in stacking.by_writer(runs).items()
    ]
    passed_on: set[str | None] = set()
    for span, call in calls:
        outer = by_trace.get(span.parent or "")
        if outer and outer.tool_call_id not in passed_on and _is_offered(call, outer):
            call.tool_call_id = call.tool_call_id or outer.tool_call_id
            passed_on.add(outer.tool_call_id)
    if not calls:
        return [*replies, *ran]
    claims: list[Claim] = [call for _, call in calls]
    return [Account(kind="otel mcp", must_report=(), claims=claims), *replies, *ran]


def _is_offered(call: McpClaim, run: ToolClaim) -> bool:
    return tool_names.is_offered_as(call.name or "", run.name or "")


def _joined(runs: list[ToolClaim], asked: list[ToolClaim]) -> list[Claim]:
    """A run without an id takes that of a call which a reply asked for.

    One that is left over is held against the wire by itself, unless no reply lists any call: then
    the program may be choosing its tools in another way.
    """
    taken: set[Hashable] = {run.tool_call_id for run in runs if run.tool_call_id}
    waiting: dict[Hashable, deque[ToolClaim]] = defaultdict(deque)
    alike: Counter[Hashable] = Counter()
    for tool in asked:
        if tool.tool_call_id not in taken:
            taken.add(tool.tool_call_id or id(tool))
            waiting[tool.name].append(tool)
            whole = None if tool.partial else tool.arguments
            alike[tool.name, whole.digest if whole else None] += 1
    claims: list[Claim] = []
    in_doubt: set[str | None] = set()
    for run in runs:
        queue = waiting[run.name]
        if run.tool_call_id or (asked and not queue):
            claims.append(run)
        elif queue:
            tool = queue.popleft()
            # Of several calls that wait at once, this run may be any one.
            if has_rival := bool(queue) and not _is_later(queue[0], run):
                in_doubt.add(run.name)
            if run.name not in in_doubt and tool.tool_call_id:
                run.tool_call_id = tool.tool_call_id
                claims.append(run)
            elif run.arguments and not (run.partial or alike[run.name, None]):
                # Then its arguments tell, unless another call has the same.
                claims += [run] if alike[run.name, run.arguments.digest] < 2 else []
            if not has_rival:
                in_doubt.discard(run.name)
    return claims


def _is_later(one: Claim, other: Claim) -> bool:
    return bool(one.time and other.time and one.time > other.time)
