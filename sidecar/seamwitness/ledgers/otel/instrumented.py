"""The accounts of a program's instrumentations: one for each, without their honest repeats."""

from collections import defaultdict
from collections.abc import Hashable

from seamwitness.ledgers.claims import Account, Claim, McpClaim, ToolClaim
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.otel import actions, genai, hints, mcp, openinference, stacking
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

    every = [told for own in by_writer.values() for told in own]
    _respell_item_ids(every)
    demanded = ("llm", "tool") if _has_every_reply(every) else ("llm",)
    accounts = [
        Account(
            kind=f"otel {writer}",
            must_report=demanded,
            claims=_claims(own),
            # A stream that was given up may have gone on to a tool call that nobody read.
            tools_when_done=any(told.is_partial and not told.signal.failed for told in own),
        )
        for writer, own in by_writer.items()
    ]
    if accounts:
        accounts[0].hints = hints.of(calls)
    return actions.around(accounts, runs, served)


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


def _has_every_reply(calls: list[Told]) -> bool:
    """Content is captured or not by each instrumentation's settings, and may be cut short."""
    with_reply = {told.claim.response_id or told for told in calls if told.content.has_reply}
    return bool(with_reply) and all(
        (told.claim.response_id or told) in with_reply
        for told in calls
        if not (told.is_embedding or told.is_partial)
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
            tool = ToolClaim(places=[place], time=claim.time, issued_by=claim, name=asked.name)
            tool.tool_call_id, tool.arguments = asked.id, asked.arguments
            claims.append(tool)
            if asked.id:
                waiting[asked.id] = tool
    return claims
