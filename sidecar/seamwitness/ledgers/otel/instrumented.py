"""The accounts of a program's instrumentations: one for each, without their honest repeats."""

from collections import defaultdict, deque
from dataclasses import replace

from seamwitness.ledgers.claims import Account, Claim, McpClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import genai, hints, mcp, openinference, stacking
from seamwitness.ledgers.otel.genai import Told
from seamwitness.ledgers.otel.signals import MalformedError, Signal


def read(signals: list[Signal], notes: Notes) -> list[Account]:
    calls: list[Told] = []
    runs: list[tuple[Signal, ToolClaim]] = []
    served: list[tuple[Signal, McpClaim]] = []
    for signal in stacking.with_records(signals):
        try:
            is_own = openinference.KIND in signal.attributes
            if mcp.METHOD in signal.attributes:
                served += [(signal, claim)] if (claim := mcp.tool_call(signal)) else []
            elif told := (openinference if is_own else genai).model_call(signal):
                calls.append(told)
            elif run := (openinference if is_own else genai).tool_run(signal):
                runs.append((signal, run))
        except MalformedError as error:
            notes.unreadable(signal.place, str(error))
    by_writer: dict[str, list[Told]] = defaultdict(list)
    calls = stacking.without_repeats(calls)
    for told in calls:
        by_writer[stacking.writer(told.signal)].append(told)
    dumps = [(told, openinference.dumped_reply(told)) for told in calls]
    for told, dump in dumps:
        if dump:
            by_writer[f"{stacking.writer(told.signal)} output"].append(dump)

    has_tools = _has_every_reply([told for own in by_writer.values() for told in own])
    demanded = ("llm", "tool") if has_tools else ("llm",)
    accounts = [
        Account(kind=f"otel {writer}", must_report=demanded, claims=_claims(own))
        for writer, own in by_writer.items()
    ]
    if accounts:
        accounts[0].hints = hints.of(calls)
    if runs or served:
        accounts += _actions(accounts, runs, served)
    return accounts


def _has_every_reply(calls: list[Told]) -> bool:
    """Content is captured or not by each instrumentation's settings, and may be cut short."""
    with_reply = {told.claim.response_id or told for told in calls if told.content.has_reply}
    return bool(with_reply) and all(
        (told.claim.response_id or told) in with_reply
        for told in calls
        if not (told.is_embedding or told.claim.unfinished or told.claim.status == "error")
    )


def _claims(calls: list[Told]) -> list[Claim]:
    claims: list[Claim] = []
    waiting: dict[str, ToolClaim] = {}
    listed: dict[str | None, object] = {}
    for told in calls:
        place, claim = told.signal.place, told.claim
        # Each request repeats the old results, which a client may shorten. The first counts.
        for call_id, result in told.content.results.items():
            if tool := waiting.pop(call_id, None):
                tool.result = told.cuts.result(result)
                tool.places.append(place)
        claims.append(claim)
        if claim.response_id and listed.get(claim.response_id) == told.content.asked:
            continue  # The response was fetched again.
        listed[claim.response_id] = told.content.asked
        for asked in told.content.asked:
            # OpenLLMetry gives a Responses item's id, where others give that of its call.
            own_id = None if (asked.id or "").startswith("fc_") and asked.arguments else asked.id
            tool = ToolClaim(places=[place], time=claim.time, issued_by=claim, name=asked.name)
            tool.tool_call_id, tool.arguments = own_id, asked.arguments
            claims.append(tool)
            if asked.id:
                waiting[asked.id] = tool
    return claims


def _actions(
    accounts: list[Account],
    runs: list[tuple[Signal, ToolClaim]],
    served: list[tuple[Signal, McpClaim]],
) -> list[Account]:
    """A run without an id is an echo of the oldest call like it that a reply asked for."""
    by_writer: dict[str, list[Claim]] = defaultdict(list)
    asked = [c for account in accounts for c in account.claims if isinstance(c, ToolClaim)]
    ids = {run.tool_call_id for _, run in runs} - {None}
    waiting: dict[object, deque[ToolClaim]] = defaultdict(deque)
    for tool in asked:
        if tool.tool_call_id not in ids:
            waiting[tool.name].append(tool)
    for span, run in stacking.outermost(runs):
        if run.tool_call_id or not waiting[run.name]:
            by_writer[stacking.writer(span)].append(run)
        elif len(waiting[run.name]) == 1:
            tool = waiting[run.name].pop()
            by_writer[stacking.writer(span)].append(replace(run, tool_call_id=tool.tool_call_id))
    found = [
        Account(kind=f"otel {writer} runs", must_report=(), claims=claims, tools_when_done=True)
        for writer, claims in by_writer.items()
    ]
    if served:
        found.append(Account(kind="otel mcp", must_report=("mcp",), claims=[*mcp.once(served)]))
    return found
