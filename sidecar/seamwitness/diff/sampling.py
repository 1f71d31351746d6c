"""Finds the model calls that an MCP server asked for, and that the agent therefore did not plan."""

from bisect import bisect
from collections import defaultdict

from seamwitness.diff.observed import ModelCall
from seamwitness.log.exchange import Exchange
from seamwitness.log.mcp_calls import Sample


def sampled(calls: list[ModelCall], samples: list[Sample]) -> dict[ModelCall, Exchange]:
    """Those whose very text a server was given after it had asked, each with that exchange."""
    by_text: dict[tuple[str | None, str | None], list[ModelCall]] = defaultdict(list)
    for call in calls if samples else ():
        acted = call.call.provider_tools or not all(tool.call.partial for tool in call.tools)
        if call.succeeded and call.call.text and not acted:
            by_text[call.run, call.call.text].append(call)
    found = {}
    for sample in samples:
        same = by_text[sample.answer.run, sample.answer.text]
        at = bisect(same, sample.ask.seq, key=lambda call: call.row)
        if at < len(same) and same[at].row < sample.answer.seq:
            found[same.pop(at)] = sample.exchange
    return found
