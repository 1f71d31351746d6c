"""The accounts of a program's instrumentations: one for each, without their honest repeats."""

from collections.abc import Hashable

from seamwitness.ledgers.claims import Account, Claim, McpClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import actions, genai, hints, mcp, openinference, stacking
from seamwitness.ledgers.otel.genai import Told
from seamwitness.ledgers.otel.signals import MalformedError, Signal

_NO_REPLY = "lacks the reply that its writer's other spans have, so tool calls may be missing"


def read(signals: list[Signal], notes: Notes) -> list[Account]:
    calls: list[Told] = []
    runs: list[tuple[Signal, ToolClaim]] = []
    served: list[tuple[Signal, McpClaim]] = []
    for signal in stacking.with_records(signals):
        dialect = openinference if openinference.KIND in signal.attributes else genai
        try:
            if call := mcp.tool_call(signal):
                served.append((signal, call))
            elif told := dialect.model_call(signal):
                calls.append(told)
            elif run := dialect.tool_run(signal):
                runs.append((signal, run))
        except MalformedError as error:
            notes.unreadable(signal.place, str(error))
    accounts = actions.around(_accounts(stacking.without_repeats(calls), notes), runs, served)
    # Any of a client's spans shows that its calls have spans too.
    if any(mcp.METHOD in signal.attributes and not signal.is_server for signal in signals):
        accounts.append(Account(kind="otel mcp", must_report=("mcp",)))
    return accounts


def _accounts(calls: list[Told], notes: Notes) -> list[Account]:
    dumps = [dump for told in calls if (dump := openinference.dumped_reply(told))]
    _respell_item_ids(calls + dumps)
    for told in calls:
        told.claim.given_up = told.is_partial and not told.signal.failed
    demanded = ("llm", "tool") if _has_every_reply(calls + dumps, notes) else ("llm",)
    return [
        Account(
            kind=f"otel {part} {writer}",
            must_report=demanded,
            claims=_claims(own),
            hints=hints.of(own),
        )
        for part, some in (("calls", calls), ("dumps", dumps))
        for writer, own in stacking.by_writer((told.signal, told) for told in some).items()
    ]


def _respell_item_ids(calls: list[Told]) -> None:
    """OpenLLMetry gives a Responses item's id, where a writer beside it gives its call's."""
    others: dict[Hashable, str | None] = {
        (told.claim.response_id, index, asked.name): asked.id
        for told in calls
        for index, asked in enumerate(told.content.asked)
        if told.claim.response_id and not (asked.id or "fc_").startswith("fc_")
    }
    for told in calls:
        for index, asked in enumerate(told.content.asked):
            if (asked.id or "").startswith("fc_"):
                asked.id = others.get((told.claim.response_id, index, asked.name), asked.id)


def _has_every_reply(calls: list[Told], notes: Notes) -> bool:
    """Content is captured or not by each instrumentation's settings, and may be cut short."""
    with_reply = {told.claim.response_id or told for told in calls if told.content.has_reply}
    whole = (told for told in calls if not (told.is_embedding or told.is_partial))
    without = [told for told in whole if (told.claim.response_id or told) not in with_reply]
    if without:  # One such span must not ease the terms of all the others in silence.
        capturing = {stacking.writer(told.signal) for told in calls if told.content.has_reply}
        if odd := next((t for t in without if stacking.writer(t.signal) in capturing), None):
            notes.unreadable(odd.signal.place, _NO_REPLY)
    return bool(with_reply) and not without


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
                told.cuts.marked(tool).places.append(place)
        claims.append(claim)
        if claim.response_id and listed.get(claim.response_id) == told.content.asked:
            continue  # The response was fetched again.
        listed[claim.response_id] = told.content.asked
        for asked in told.content.asked:
            tool = ToolClaim(places=[place], time=claim.time, issued_by=claim, name=asked.name)
            tool.tool_call_id, tool.arguments = asked.id, asked.arguments
            tool.partial = () if claim.status == "ok" or told.content.has_reply else ("arguments",)
            claims.append(told.cuts.marked(tool))
            if asked.id:
                waiting[asked.id] = tool
    return claims
